// The table of stacks. It follows the flame graph's zoom and search.

const FIRST_ROWS = 15;
const MORE_ROWS = 50;
const CALLERS_SHOWN = 8;

/**
 * @typedef {object} Column
 * @property {string} name
 * @property {string} title
 * @property {string} align a class
 * @property {(row: number) => number|string} key
 */

class StackTable {
  /** @param {View} view */
  constructor(view) {
    this.view = view;
    this.sortedBy = view.metric.name;
    this.isReversed = false;
    this.limit = FIRST_ROWS;
    /** @type {Set<number>} */
    this.opened = new Set();
    /** @type {number|null} a row that is listed first, however it ranks */
    this.revealed = null;
    byId('more').onclick = () => {
      this.limit += MORE_ROWS;
      this.draw();
    };
  }

  /** @param {View} view */
  show(view) {
    if (view.profile !== this.view.profile) this.opened.clear();
    if (view.metric !== this.view.metric)
      [this.sortedBy, this.isReversed] = [view.metric.name, false];
    this.view = view;
    this.limit = FIRST_ROWS;
    this.revealed = null;
    this.draw();
  }

  /** @param {number} row */
  reveal(row) {
    this.revealed = row;
    this.opened.add(row);
    this.draw();
    byId(`stack-${row}`).focus({preventScroll: true});
    byId(`stack-${row}`).scrollIntoView({block: 'center'});
  }

  /** Columns that would be nearly all dashes leave their room to the names. */
  metrics() {
    const {profile, metric, moment} = this.view;
    return profile.metrics.filter(
        each => each === metric || (each.name !== 'mapped' && moment.totals[each.name]));
  }

  /** @return {Column[]} Numbers sort highest first, and text from A. */
  columns() {
    const {profile, process, choices} = this.view;
    const {starts, items} = profile.paths(choices.folds);
    const [allocs, frees, verdicts] =
        ['allocs', 'frees', 'verdict'].map(name => this.view.column(name));
    const metrics = this.metrics().map(({name, title}) => {
      const values = this.view.column(name);
      return {name, title, align: '', key: (/** @type {number} */ row) => Math.abs(values[row])};
    });
    return [
      {name: 'number', title: '#', align: '', key: row => -row},
      {
        name: 'where',
        title: 'Where',
        align: 'wide',
        key: row => profile.functions[items[starts[row]]].name
      },
      ...metrics,
      {
        name: 'freed',
        title: 'Freed',
        align: '',
        key: row => allocs[row] && !process.isDifference ? frees[row] / allocs[row] : -1
      },
      {name: 'trend', title: 'Trend', align: 'left', key: row => process.verdicts[verdicts[row]]},
    ];
  }

  /** @param {Column} column */
  sortedRows(column) {
    const {profile, zoomed, found} = this.view;
    const [allocs, frees] = ['allocs', 'frees'].map(name => this.view.column(name));
    const {values} = this.view.tree;
    const candidates =
        zoomed.parent ? zoomed.rows : Array.from({length: profile.rowCount}, (_, row) => row);
    const rows = candidates.filter(
        row => (values[row] || allocs[row] || frees[row]) && (!found || found.rows[row]));

    const keys = rows.map(column.key);
    const direction = (typeof keys[0] === 'string' ? 1 : -1) * (this.isReversed ? -1 : 1);
    const places = rows.map((_, place) => place);
    places.sort((a, b) => keys[a] === keys[b] ? a - b : keys[a] < keys[b] ? -direction : direction);
    return places.map(place => rows[place]);
  }

  draw() {
    const columns = this.columns();
    const rows = this.sortedRows(columns.find(each => each.name === this.sortedBy) ?? columns[0]);
    const shown = rows.slice(0, this.limit);
    if (this.revealed !== null && !shown.includes(this.revealed)) shown.unshift(this.revealed);

    const body = element('tbody', '');
    for (const row of shown) {
      body.append(this.line(row));
      if (this.opened.has(row)) body.append(this.detail(row, columns.length));
    }
    const head = element('tr', '', ...columns.map(column => this.heading(column)));
    const focused = byId('stacks').contains(document.activeElement) && document.activeElement?.id;
    byId('stacks').replaceChildren(element('thead', '', head), body);
    if (focused) document.getElementById(focused)?.focus({preventScroll: true});

    const {zoomed, found, profile, choices} = this.view;
    byId('more').hidden = rows.length <= this.limit;
    byId('stack-count').textContent = `${shown.length} of ${formatCountOf(rows.length, 'stack')}` +
        (zoomed.parent ? ` through ${profile.functions[zoomed.fn].name}` : '') +
        (found ? ` with “${choices.search}”` : '');
  }

  /** @param {Column} column */
  heading(column) {
    const sorter = button('plain', () => {
      this.isReversed = this.sortedBy === column.name && !this.isReversed;
      this.sortedBy = column.name;
      this.revealed = null;
      this.draw();
    }, column.title);
    sorter.id = `sort-${column.name}`;
    const cell = element('th', column.align, sorter);
    const startsAscending = column.name === 'number' || !!column.align;
    if (column.name === this.sortedBy)
      cell.setAttribute(
          'aria-sort', startsAscending === this.isReversed ? 'descending' : 'ascending');
    return cell;
  }

  /** @param {number} row */
  line(row) {
    const {profile, process, choices} = this.view;
    const [first, ...callers] = profile.framesOf(row, choices.folds);
    const nameOf = (/** @type {Frame} */ frame) => profile.functions[frame.fn].name;
    const title = button(
        'plain code', null, element('span', 'bold', nameOf(first)),
        element('span', 'dim', ` ${first.source ?? ''}`));
    title.id = `stack-${row}`;
    title.setAttribute('aria-expanded', `${this.opened.has(row)}`);
    const chain = callers.map(frame => profile.functions[frame.fn].isNameless ? '…' : nameOf(frame))
                      .filter((name, i, names) => name !== '…' || names[i - 1] !== '…')
                      .slice(0, CALLERS_SHOWN)
                      .map(name => `‹ ${name}`)
                      .join(' ');
    const verdict = process.verdicts[this.view.column('verdict')[row]];
    const tone = {growing: 'alert', replacing: 'caution'}[verdict] ?? 'dim';
    const remark = this.view.isAtEnd && process.leakRemarks[row];
    const remarks = remark ? [element('div', '', ...styledNodes(remark))] : [];
    // A ratio of two differences means nothing.
    const freed = process.isDifference ?
        '–' :
        formatShare(this.view.column('frees')[row], this.view.column('allocs')[row]);

    const line = element(
        'tr', this.opened.has(row) ? 'stack opened' : 'stack',
        element('td', 'dim', profile.numberOf(row)),
        element('td', 'wide', title, element('div', 'code dim', chain), ...remarks),
        ...this.metrics().map(metric => this.cell(row, metric)), element('td', '', freed),
        element('td', `left ${tone}`, verdict === 'unknown' ? '–' : verdict));
    line.onclick = () => {
      if (!this.opened.delete(row)) this.opened.add(row);
      this.draw();
    };
    return line;
  }

  /**
   * @param {number} row
   * @param {Figure} metric
   */
  cell(row, metric) {
    const {process, tree} = this.view;
    const value = this.view.column(metric.name)[row];
    const error = metric.name === 'live' && value ? this.view.column('error')[row] : NaN;
    const isMapping = row >= process.stackCount;
    const applies = metric.unit === 'rate' || isMapping === (metric.name === 'mapped');
    const text = applies ? this.view.amount(value, metric.unit) : '–';
    const tone = toneOf(process, metric.unit, value);
    const cell = metric === this.view.metric ? meteredCell(text, value / tree.root.weight, tone) :
                                               element('td', tone, text);
    if (error) cell.append(element('div', 'dim', `±${formatShare(error, Math.abs(value))}`));
    cell.title = COUNTS.format(value);
    return cell;
  }

  /**
   * @param {number} row
   * @param {number} span
   */
  detail(row, span) {
    const {profile, process, isAtEnd} = this.view;
    const facts = process.figures.flatMap(({name, role, unit, title}) => {
      const isShown = role === 'detail' ? isAtEnd : name === 'blocks' || name === 'frees';
      const value = isShown && row < process.stackCount ? this.view.column(name)[row] : NaN;
      if (Number.isNaN(value)) return [];
      return element(
          'div', '', element('dt', '', title), element('dd', '', this.view.amount(value, unit)));
    });
    const frames = profile.framesOf(row, false).map(frame => {
      const {name, fullName, module, isNameless} = profile.functions[frame.fn];
      const place = [
        frame.source, frame.isInlined && 'inlined', !isNameless && module
      ].filter(Boolean).join(' · ');
      const item = element(
          'li', '', element('span', frame.isWrapper ? 'dim' : 'bold', name),
          element('span', 'dim', ` ${place}`));
      item.title = fullName ?? '';
      return item;
    });
    const cell = element('td', '', element('dl', '', ...facts), element('ol', 'code', ...frames));
    cell.setAttribute('colspan', `${span}`);
    return element('tr', 'detail', cell);
  }
}
