// A table that sorts by any heading, and lists its rows a page at a time.

const FIRST_ROWS = 15;
const MORE_ROWS = 100;

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} name
 * @property {string} title
 * @property {(row: Row) => HTMLElement} cell
 * @property {(row: Row) => number|string} key
 * @property {boolean} [ascends] at the first click; otherwise the highest come first
 * @property {string} [align] a class
 * @property {boolean} [isExtra] a narrow window has it only while the table is sorted by it
 */

/**
 * @template Row
 * @typedef {object} TableContents
 * @property {Array<Column<Row>>} columns
 * @property {Row[]} rows in the order that settles ties
 * @property {string} sortedBy until the reader chooses
 * @property {string} noun for a row
 * @property {string} [scope] follows the count
 * @property {Row} [pinned] listed first, if it would not be listed at all
 * @property {(row: Row, line: HTMLElement) => HTMLElement[]} [lines] a row's line, and any below
 */

/** @template Row */
class Table {
  /**
   * @param {string} id of the table; "-count" and "-more" make those of its other elements
   * @param {number} firstRows
   */
  constructor(id, firstRows = FIRST_ROWS) {
    this.id = id;
    /** The reader's choice: a column's name, after "-" if it is reversed; or nothing. */
    this.order = '';
    this.firstRows = this.limit = firstRows;
    /** @type {TableContents<Row>} */
    this.contents = {columns: [], rows: [], sortedBy: '', noun: ''};
    /** @type {Row[]} all of them, as last drawn */
    this.ordered = [];
    byId(`${id}-more`).onclick = () => {
      this.limit += MORE_ROWS;
      this.draw();
    };
  }

  /** @param {TableContents<Row>} contents */
  show(contents) {
    this.contents = contents;
    this.limit = this.firstRows;
    this.draw();
  }

  /** @param {string} order as in `this.order`; one that names no column is no choice */
  sortBy(order) {
    const isKnown = this.contents.columns.some(({name}) => name === order || `-${name}` === order);
    const before = this.order;
    this.order = isKnown ? order : '';
    if (this.order !== before) this.draw();
  }

  /** With no column, the rows stay in their order. */
  sorting() {
    const {columns, sortedBy} = this.contents;
    const chosen = columns.find(each => each.name === this.order.replace(/^-/, ''));
    const column = chosen ?? columns.find(each => each.name === sortedBy);
    return {column, isReversed: !!chosen && this.order.startsWith('-')};
  }

  sortedRows() {
    const {rows} = this.contents;
    const {column, isReversed} = this.sorting();
    if (!column) return rows;
    const keys = rows.map(column.key);
    const direction = !!column.ascends === isReversed ? -1 : 1;
    const places = rows.map((_, place) => place);
    places.sort((a, b) => keys[a] === keys[b] ? a - b : keys[a] < keys[b] ? -direction : direction);
    return places.map(place => rows[place]);
  }

  draw() {
    const {columns, rows, noun, scope, pinned, lines} = this.contents;
    this.ordered = this.sortedRows();
    const shown = this.ordered.slice(0, this.limit);
    const count = shown.length < rows.length ? `${COUNTS.format(shown.length)} of ` : '';
    if (pinned !== undefined && !shown.includes(pinned)) shown.unshift(pinned);

    const sorted = this.sorting().column;
    const placed = (/** @type {Column<Row>} */ column, /** @type {HTMLElement} */ cell) => {
      if (column.align) cell.classList.add(column.align);
      cell.classList.toggle('extra', !!column.isExtra && column !== sorted);
      return cell;
    };
    const head = element('tr', '', ...columns.map(column => placed(column, this.heading(column))));
    const body = element('tbody', '');
    for (const row of shown) {
      const line = element('tr', '', ...columns.map(column => placed(column, column.cell(row))));
      body.append(...lines?.(row, line) ?? [line]);
    }

    const table = byId(this.id);
    const focused = table.contains(document.activeElement) && document.activeElement?.id;
    table.replaceChildren(element('thead', '', head), body);
    table.hidden = !shown.length;
    if (focused) document.getElementById(focused)?.focus({preventScroll: true});
    byId(`${this.id}-more`).hidden = rows.length <= this.limit;
    byId(`${this.id}-count`).textContent = count + formatCountOf(rows.length, noun) + (scope ?? '');
  }

  /** @param {Column<Row>} column */
  heading(column) {
    const {column: sorted, isReversed} = this.sorting();
    const sorter = button('plain', () => {
      this.sortBy((column === sorted && !isReversed ? '-' : '') + column.name);
      announceChoice();
    }, column.title);
    sorter.id = `${this.id}-by-${column.name}`;
    const cell = element('th', '', sorter);
    if (column === sorted)
      cell.setAttribute('aria-sort', !!column.ascends === isReversed ? 'descending' : 'ascending');
    return cell;
  }
}

/**
 * A column of figures, with bars in proportion to the largest.
 * @template Row
 * @param {View} view
 * @param {Unit} unit
 * @param {Row[]} rows
 * @param {(row: Row) => number} key
 */
function meteredColumn(view, unit, rows, key) {
  const most = rows.reduce((most, row) => Math.max(most, Math.abs(key(row))), 0);
  const cell = (/** @type {Row} */ row) => meteredCell(
      view.amount(key(row), unit), key(row), most, toneOf(view.process, unit, key(row)));
  return {key, cell};
}
