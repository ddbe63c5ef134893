// What holds what in a look, as a flame graph. Its search also filters the table of types.

/** @type {FlameKind} */
const FLAME_OF_HOLDERS = {
  prefix: 'held-',
  noun: 'path',
  whole: 'the whole heap'
};

/**
 * The holders' tree as stacks, so that the flame graph can draw it. A kind stands for a module.
 * @param {ProcessData} process
 */
function profileOfHolders(process) {
  const {look} = process;
  const tree = look?.tree ?? [];
  const changes = (/** @type {(node: HolderNode) => number} */ figure) =>
      tree.flatMap((node, i) => [i ? 1 : 0, figure(node)]);
  const meaning = look?.hasHolders ? 'Bytes that would be freed if it let go' :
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
        rowKinds: [{prefix: '', metric: 'retained', count: tree.length}],
        remarks: [],
        figures: [
          {name: 'retained', role: 'metric', unit: 'size', rowKind: 0, title: 'Retained', meaning}
        ],
        moments: [{
          timeNs: 0,
          liveBytes: 0,
          totals: {},
          sizes: [],
          threads: [],
          changes:
              {retained: changes(node => node.ownBytes), rate: changes(node => +node.isGrowing)},
        }],
      },
      '');
}

class Holders {
  /** @param {ProcessData} process */
  constructor(process) {
    this.process = process;
    this.view = new View({
      profile: profileOfHolders(process),
      moment: 0,
      metric: 'retained',
      folds: false,
      isInverted: false,
      search: '',
      zoom: [],
    });
    this.flame = new Flame(this.view, changes => this.choose(changes), FLAME_OF_HOLDERS);
    /** @type {Table<TypeData>} */
    this.types = new Table('types');

    const search = inputById('held-search');
    search.oninput = () => this.choose({search: parseSearch(search.value)});
  }

  /** @param {Partial<Choices>} changes */
  choose(changes) {
    const types = this.process.look?.types ?? [];
    this.view = new View({...this.view.choices, ...changes}, this.view);
    byId('contents').hidden = !types.length;
    announceChoice();
    if (!types.length) return;

    showSearch('held-search', this.view.choices.search);
    this.flame.show(this.view);
    showTypes(this.types, types, this.view.choices.search);
  }

  /** @return {Record<string, string>} for the address */
  describe() {
    const {choices, zoomed} = this.view;
    return {
      'held': choices.search,
      'held-zoom': zoomed.path().join('.'),
      'types': this.types.order
    };
  }

  /**
   * @param {ProcessData} process
   * @param {URLSearchParams} address
   */
  restore(process, address) {
    const profile = process === this.process ? this.view.profile : profileOfHolders(process);
    this.process = process;
    this.choose({
      profile,
      search: parseSearch(address.get('held')),
      zoom: parseZoom(address.get('held-zoom')),
    });
    this.types.sortBy(address.get('types') ?? '');
  }
}
