// The stacks of one cause, under a line with their common caller and their sum.

/**
 * A sum is shown only above all that it adds up, so not if the view hides or scatters them.
 * @param {View} view
 * @param {number[]} ordered the table's rows
 * @param {number} row
 * @return {{cause: Cause, firstRow: number}|undefined}
 */
function groupAt(view, ordered, row) {
  const cause = view.process.causes.find(({rows}) => rows.length > 1 && rows.includes(row));
  if (!cause || !view.isAtEnd) return undefined;

  const members = new Set(cause.rows);
  const start = ordered.findIndex(each => members.has(each));
  const together = ordered.slice(start, start + members.size).filter(each => members.has(each));
  return together.length === members.size ? {cause, firstRow: ordered[start]} : undefined;
}

/**
 * @param {View} view
 * @param {Cause} cause
 * @return {HTMLElement} a cell
 */
function groupHeading(view, cause) {
  const sum = cause.rows.reduce((sum, row) => sum + view.tree.values[row], 0);
  const amount = view.metric.name === 'growth' ? '' : `${view.amount(sum)}, `;
  return element(
      'td', '', element('span', 'code bold', cause.caller),
      element('span', 'code dim', ` ${cause.source ?? ''}`),
      ` leads to these ${formatCountOf(cause.rows.length, 'stack')}: ${amount}`,
      element('span', 'alert', formatRate(cause.bytesPerHour)));
}
