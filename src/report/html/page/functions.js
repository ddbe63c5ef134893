// The table of functions: what each allocated itself, and with all that it called.

/**
 * @typedef {object} FunctionRow
 * @property {number} fn
 * @property {number} own
 * @property {number} total
 * @property {number} ownAllocated settles ties
 * @property {number} number its rank, whatever the search
 */

/**
 * Those under the zoom, ranked as in the text report.
 * @param {View} view
 * @return {FunctionRow[]}
 */
function rankFunctions(view) {
  const {profile, zoomed, tree: {values, paths: {starts, items}}} = view;
  const [own, total, ownAllocated] =
      [0, 0, 0].map(() => new Float64Array(profile.functions.length));
  const lastRow = new Int32Array(profile.functions.length).fill(-1);
  const titles = profile.titles(view.choices.folds);
  const allocated = view.column('allocated');

  for (let row = 0; row < profile.rowCount; row++)
    ownAllocated[profile.frames[titles[row]].fn] += allocated[row];
  for (const row of zoomed.rows) {
    own[profile.frames[titles[row]].fn] += values[row];
    for (let i = starts[row]; i < starts[row + 1]; i++) {
      // A stack counts once, however often the function recurs in it.
      if (lastRow[items[i]] !== row) total[items[i]] += values[row];
      lastRow[items[i]] = row;
    }
  }
  total[profile.unknownCallers] = own[profile.unknownCallers];

  const rows = profile.functions.flatMap(
      (_, fn) => own[fn] || total[fn] ?
          [{fn, own: own[fn], total: total[fn], ownAllocated: ownAllocated[fn], number: 0}] :
          []);
  rows.sort((a, b) => b.own - a.own || b.total - a.total || b.ownAllocated - a.ownAllocated);
  rows.forEach((row, place) => row.number = place + 1);
  return rows;
}

class FunctionTable {
  /** @param {Choose} choose */
  constructor(choose) {
    this.choose = choose;
    /** @type {Table<FunctionRow>} */
    this.table = new Table('functions');
    /** @type {Call|undefined} the zoom that `ranked` is of; a search changes neither */
    this.rankedFor = undefined;
    /** @type {FunctionRow[]} */
    this.ranked = [];
  }

  /** @param {View} view */
  show(view) {
    const {found, zoomed, profile} = view;
    if (zoomed !== this.rankedFor) [this.ranked, this.rankedFor] = [rankFunctions(view), zoomed];
    const rows = found ? this.ranked.filter(row => found.functions[row.fn]) : this.ranked;
    this.table.show({
      rows,
      noun: 'function',
      scope: view.scope(),
      sortedBy: 'own',
      columns: [
        {
          name: 'number',
          title: '#',
          ascends: true,
          key: row => row.number,
          cell: row => textCell(`${row.number}`, 'dim'),
        },
        {
          name: 'name',
          title: 'Function',
          align: 'wide',
          ascends: true,
          key: row => profile.functions[row.fn].name,
          cell: row => this.title(profile, row.fn),
        },
        ...this.amountAndShare(view, 'own', 'Own'),
        ...this.amountAndShare(view, 'total', 'Total'),
      ],
    });
  }

  /**
   * @param {View} view
   * @param {'own'|'total'} name
   * @param {string} title
   * @return {Array<Column<FunctionRow>>}
   */
  amountAndShare(view, name, title) {
    const key = (/** @type {FunctionRow} */ row) => row[name];
    const amount = {name, title, ...meteredColumn(view, view.metric.unit, this.ranked, key)};
    const cell = (/** @type {FunctionRow} */ row) =>
        textCell(formatShare(row[name], view.tree.root.value), 'dim');
    const share = {name: `${name}-share`, title: '%', isExtra: true, key, cell};
    return view.process.isDifference ? [amount] : [amount, share];
  }

  /**
   * @param {Profile} profile
   * @param {number} fn
   */
  title(profile, fn) {
    const {name, fullName, file, module, isNameless} = profile.functions[fn];
    const showStacks = () => {
      this.choose({search: `"${name}"`});
      byId('stacks-title').scrollIntoView({block: 'center'});
    };
    const title = button(
        'plain code', showStacks, element('span', 'bold', name),
        element('span', 'dim', ` ${file ?? (isNameless ? '' : module)}`));
    title.title = `Show the stacks through ${fitName(fullName ?? name, MAX_NAME_IN_TIP, false)}`;
    return element('td', '', title);
  }
}
