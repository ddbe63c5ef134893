// The tables of size classes and threads.

/**
 * @param {string} id
 * @param {HTMLElement[]} headings
 * @param {HTMLElement[]} rows
 */
function fillTable(id, headings, rows) {
  const body = element('tbody', '');
  for (const row of rows) body.append(row);
  byId(id).replaceChildren(element('thead', '', element('tr', '', ...headings)), body);
}

/**
 * Gives a maker of cells whose bars are in proportion to the largest of the values.
 * @param {View} view
 * @param {Unit} unit
 * @param {number[]} values
 */
function meter(view, unit, values) {
  const most = values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  return (/** @type {number} */ value) =>
             meteredCell(view.amount(value, unit), value / most, toneOf(view.process, unit, value));
}

/** @param {View} view */
function showSizes(view) {
  const {sizes} = view.moment;
  const allocsCell = meter(view, 'count', sizes.map(size => size[1]));
  const liveCell = meter(view, 'count', sizes.map(size => size[2]));
  const rows = sizes.flatMap(([minBytes, allocs, live], i) => {
    if (!allocs && !live) return [];
    const below = i + 1 < sizes.length ? formatRoundSize(sizes[i + 1][0]) : '';
    const bounds = [element('td', '', formatRoundSize(minBytes)), element('td', 'dim', below)];
    return element('tr', '', ...bounds, allocsCell(allocs), liveCell(live));
  });
  const titles = ['From', 'Below', 'Allocations', 'Live blocks'];
  fillTable('sizes', titles.map(title => element('th', '', title)), rows);
}

/** @param {View} view */
function showThreads(view) {
  const threads = [...view.moment.threads].sort((a, b) => b[3] - a[3]);
  const allocatedCell = meter(view, 'bytes', threads.map(thread => thread[3]));
  const rows = threads.map(([tid, name, allocs, allocBytes, freedBytes]) => {
    const cells = [
      element('td', 'dim', tid ? `${tid}` : '–'),
      element('td', 'wide code', name),
      element('td', '', view.amount(allocs, 'count')),
      allocatedCell(allocBytes),
      element('td', '', view.amount(freedBytes, 'bytes')),
    ];
    return element('tr', '', ...cells);
  });
  const titles = ['Id', 'Name', 'Allocations', 'Allocated', 'Freed'];
  fillTable(
      'threads', titles.map(title => element('th', title === 'Name' ? 'wide' : '', title)), rows);
}
