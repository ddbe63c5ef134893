// The tables of size classes and threads.

/**
 * @param {string} id
 * @param {Array<[title: string, align: string]>} headings
 * @param {HTMLElement[][]} rows
 */
function fillTable(id, headings, rows) {
  const head = element('tr', '', ...headings.map(([title, align]) => element('th', align, title)));
  const body = element('tbody', '');
  for (const cells of rows) body.append(element('tr', '', ...cells));
  byId(id).replaceChildren(element('thead', '', head), body);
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
    return [[...bounds, allocsCell(allocs), liveCell(live)]];
  });
  fillTable('sizes', [['From', ''], ['Below', ''], ['Allocations', ''], ['Live blocks', '']], rows);
}

/** @param {View} view */
function showThreads(view) {
  const threads = [...view.moment.threads].sort((a, b) => b[3] - a[3]);
  const allocatedCell = meter(view, 'bytes', threads.map(thread => thread[3]));
  const rows = threads.map(([tid, name, allocs, allocBytes, freedBytes]) => {
    return [
      element('td', 'dim', tid ? `${tid}` : '–'),
      element('td', 'wide code', name),
      element('td', '', view.amount(allocs, 'count')),
      allocatedCell(allocBytes),
      element('td', '', view.amount(freedBytes, 'bytes')),
    ];
  });
  fillTable(
      'threads',
      [['Id', ''], ['Name', 'wide'], ['Allocations', ''], ['Allocated', ''], ['Freed', '']], rows);
}
