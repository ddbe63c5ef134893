// A look at all of the memory: the account, what holds what, and the types.

// In the order of the parts. Free memory is amber, since it is often the finding.
const PART_COLORS = [
  '#3b78e0', '#e8a317', '#8b64c9', '#2aa198', '#d6609b', '#6fa83a', '#b0713c', '#8793a5', '#586274'
];
const TYPES_AT_FIRST = 15;
const MORE_TYPES = 100;

/** @type {FlameKind} */
const FLAME_OF_HOLDERS = {
  prefix: 'held-',
  noun: 'path',
  whole: 'the whole heap'
};

/**
 * @param {ProcessData} process
 * @param {LookData} look
 */
function showAccount(process, look) {
  const parts = look.resident.slice(0, look.partCount)
                    .map((part, i) => ({...part, bytes: part.bytes ?? 0, color: PART_COLORS[i]}))
                    .filter(part => part.bytes > 0);
  const remarks = look.resident.slice(look.partCount)
                      .filter(part => part.bytes)
                      .map(part => `${part.title} ${formatSize(part.bytes ?? 0)}`);
  if (process.hasCalls) remarks.unshift(`At ${formatTime(look.timeNs)}`);

  byId('account-title').textContent =
      `${look.label} ${formatAmount(process, 'size', look.rssBytes)}`;
  byId('account-remark').textContent = remarks.join(' · ');
  byId('account-bar').replaceChildren();
  byId('account-parts').replaceChildren();
  for (const part of parts) {
    const [piece, swatch] = [element('i', ''), element('i', 'swatch')];
    const entry =
        element('span', '', swatch, part.title, element('span', 'bold', formatSize(part.bytes)));
    piece.style.flexGrow = `${part.bytes}`;
    piece.style.background = swatch.style.background = part.color;
    piece.title = entry.title =
        `${part.title}, ${formatShare(part.bytes, look.rssBytes ?? 0)}: ${part.meaning}`;
    byId('account-bar').append(piece);
    byId('account-parts').append(entry);
  }
}

/**
 * The holders' tree as stacks, so that the flame graph can draw it. A kind stands for a module.
 * @param {ProcessData} process
 * @param {LookData} look
 */
function profileOfHolders(process, look) {
  const {tree} = look;
  const changes = (/** @type {(node: HolderNode) => number} */ figure) =>
      tree.flatMap((node, i) => [i ? 1 : 0, figure(node)]);
  const meaning = look.hasHolders ? 'Bytes that would be freed if it let go' :
                                    'This look has types, but no holders';
  return new Profile(
      {
        ...process,
        isEstimate: false,
        isDifference: false,
        functions: tree.map(node => ({name: node.name, module: node.kind})),
        locations: tree.map((_, fn) => [{fn, source: null, isWrapper: false, isInlined: false}]),
        nodes: tree.flatMap((node, i) => [node.parent < 0 ? 0 : i - node.parent, i]),
        rows: tree.flatMap((_, i) => [i, 1]),
        stackCount: tree.length,
        figures: [{name: 'retained', role: 'metric', unit: 'size', title: 'Retained', meaning}],
        moments: [{
          timeNs: look.timeNs,
          totals: {},
          sizes: [],
          threads: [],
          changes:
              {retained: changes(node => node.ownBytes), growth: changes(node => +node.isGrowing)},
        }],
      },
      '');
}

/**
 * @typedef {object} TypeColumn
 * @property {keyof TypeData} key
 * @property {string} title
 * @property {(type: TypeData) => HTMLElement} cell
 */

/**
 * Those that some type has a figure for.
 * @param {TypeData[]} types
 */
function typeColumns(types) {
  const most = types.reduce((most, type) => Math.max(most, type.bytes), 0);
  const name = (/** @type {string|null} */ text) =>
      Object.assign(element('td', 'wide code', text ?? '–'), {title: text ?? ''});
  /** @type {TypeColumn[]} */
  const columns = [
    {key: 'name', title: 'Type', cell: type => name(type.name)},
    {
      key: 'bytes',
      title: 'Bytes',
      cell: ({bytes}) => Object.assign(
          meteredCell(formatSize(bytes), bytes / most), {title: COUNTS.format(bytes)}),
    },
    {key: 'blocks', title: 'Blocks', cell: type => element('td', '', COUNTS.format(type.blocks))},
    {
      key: 'grown',
      title: 'Grown',
      cell: ({grown}) => !grown ?
          element('td', 'dim', '–') :
          element('td', grown > 0 ? 'more' : 'less', `${grown > 0 ? '+' : ''}${formatSize(grown)}`),
    },
    {
      key: 'trend',
      title: 'Trend',
      cell: type => element('td', '', ...styledNodes(type.trend ?? ''))
    },
    {
      key: 'unreachable',
      title: 'Unreachable',
      cell: ({unreachable}) =>
          unreachable ? element('td', 'alert', formatSize(unreachable)) : element('td', 'dim', '–'),
    },
    {key: 'holder', title: 'Held by', cell: type => name(type.holder)},
    {key: 'probable', title: 'Probably from', cell: type => name(type.probable)},
  ];
  return columns.filter(column => types.some(type => type[column.key] !== null));
}

/** The flame graph of holders and the table of types, which share a search. */
class Contents {
  constructor() {
    /** @type {TypeData[]} */
    this.types = [];
    this.limit = TYPES_AT_FIRST;
    /** @type {View|undefined} */
    this.view = undefined;
    /** @type {Flame|undefined} */
    this.flame = undefined;

    const search = inputById('held-search');
    search.oninput = () => this.choose({search: search.value.trim()});
    byId('more-types').onclick = () => {
      this.limit += MORE_TYPES;
      this.showTypes();
    };
    addEventListener('theme', () => this.choose({}));
  }

  /** @param {ProcessData} process */
  open(process) {
    const {look} = process;
    byId('account').hidden = !look;
    byId('contents').hidden = !look?.types.length;
    if (look) showAccount(process, look);
    if (!look?.types.length) return;

    const profile = profileOfHolders(process, look);
    inputById('held-search').value = '';
    this.types = look.types;
    this.limit = TYPES_AT_FIRST;
    this.view = new View({
      profile,
      moment: 0,
      metric: 'retained',
      folds: false,
      isInverted: false,
      search: '',
      zoom: []
    });
    this.flame ??= new Flame(this.view, changes => this.choose(changes), FLAME_OF_HOLDERS);
    this.choose({});
  }

  /** @param {Partial<Choices>} changes */
  choose(changes) {
    if (!this.view) return;
    this.view = new View({...this.view.choices, ...changes}, this.view);
    this.flame?.show(this.view);
    this.showTypes();
  }

  showTypes() {
    const wanted = this.view?.choices.search.toLowerCase() ?? '';
    const found = this.types.filter(
        type => [type.name, type.holder].some(name => name?.toLowerCase().includes(wanted)));
    const columns = typeColumns(this.types);
    const isName = (/** @type {string} */ key) => ['name', 'holder', 'probable'].includes(key);
    const rows = found.slice(0, this.limit).map(type => columns.map(column => column.cell(type)));

    fillTable('types', columns.map(({key, title}) => [title, isName(key) ? 'wide' : '']), rows);
    byId('type-count').textContent = `${COUNTS.format(rows.length)} of ${
        formatCountOf(this.types.length, 'type')} in the whole heap`;
    byId('more-types').hidden = rows.length === found.length;
  }
}
