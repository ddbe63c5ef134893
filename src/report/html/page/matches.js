// What a search found, and the way to the matches that the zoom or the metric hides.

/**
 * @param {View} view
 * @param {Uint8Array} isFound by row
 * @param {string} noun for a row
 * @param {Choose} choose
 */
function waysToHiddenMatches(view, isFound, noun, choose) {
  const {profile, tree, metric} = view;
  const listed = view.listedRows().length;
  const more = (/** @type {number} */ count) =>
      formatCountOf(count, listed ? `more ${noun}` : noun);
  const ways = [];

  const outside = tree.root.rows.filter(row => isFound[row]).length - listed;
  if (outside) ways.push(link(() => choose({zoom: []}), `${more(outside)} outside the zoom`));

  // Of the other metrics, the one that has the most of the rest.
  let best = {count: 0, metric};
  for (const other of profile.metrics) {
    const values = view.column(other.name);
    let count = 0;
    for (let row = 0; row < values.length; row++)
      count += isFound[row] && values[row] && !tree.values[row] ? 1 : 0;
    if (count > best.count) best = {count, metric: other};
  }
  if (best.count) {
    const go = () => choose({metric: best.metric.name, zoom: []});
    ways.push(link(go, `${more(best.count)} under ${best.metric.title}`));
  }
  return ways;
}

/**
 * @param {HTMLElement} status
 * @param {View} view
 * @param {string} noun for a row
 * @param {Choose} choose
 */
function showMatches(status, view, noun, choose) {
  const {found, tree, process} = view;
  if (!found) return status.replaceChildren();

  const rows = view.listedRows();
  const value = rows.reduce((sum, row) => sum + tree.values[row], 0);
  const share = process.isDifference ? '' : ` (${formatShare(value, tree.root.value)})`;
  const ways = waysToHiddenMatches(view, found.rows, noun, choose);
  const text = rows.length ?
      `Found ${view.amount(value)}${share} in ${formatCountOf(rows.length, noun)}` :
      ways.length ? 'None here' :
                    'Nothing found';
  status.replaceChildren(text, ...ways.flatMap(way => [' · ', way]));
}
