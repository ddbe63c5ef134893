// A tile for each metric, with its total. They choose the metric.

/**
 * @param {View} view
 * @param {Figure} metric
 */
function tileRemark(view, metric) {
  const {totals} = view.moment;
  if (totals[metric.name] === null)
    return metric.name === 'leaked' ? 'before the scan' : 'not measured';
  if (metric.name === 'live') {
    const error = !totals.error ? '' : `±${formatSize(totals.error)} `;
    return `${error}in ${view.amount(totals.blocks, 'count')} block${
        totals.blocks === 1 ? '' : 's'}`;
  }
  if (metric.name === 'mapped' && totals.resident !== null)
    return `${view.amount(totals.resident, metric.unit)} resident`;
  if (metric.name === 'growth' && view.process.firstMetric === 'touched')
    return 'without first touches';
  const values = view.column(metric.name);
  let count = 0;
  for (let row = 0; row < values.length; row++) count += values[row] ? 1 : 0;
  return count ? `from ${formatCountOf(count, 'stack')}` : 'no stacks';
}

/**
 * @param {View} view
 * @param {Choose} choose
 */
function showTiles(view, choose) {
  const hadFocus = byId('metrics').contains(document.activeElement);
  byId('metrics').replaceChildren();
  byId('filtered').hidden = !view.process.isFiltered;
  byId('filtered').textContent =
      `The tiles add up only the stacks that pass the filter. The whole process has ${
          view.amount(view.moment.liveBytes, 'bytes')} live.`;
  for (const metric of view.profile.metrics) {
    const total = view.moment.totals[metric.name] ?? NaN;
    const radio = Object.assign(document.createElement('input'), {
      type: 'radio',
      name: 'metric',
      checked: metric === view.metric,
      onchange: () => choose({metric: metric.name}),
    });
    const figure = element(
        'strong', toneOf(view.process, metric.unit, total), view.amount(total, metric.unit));
    figure.title = Number.isNaN(total) ? '' : COUNTS.format(total);
    const title = metric.name === 'live' ? view.liveTitle : metric.title;
    const tile = element(
        'label', 'card tile', radio, element('span', '', title), figure,
        element('span', '', tileRemark(view, metric)));
    tile.id = `metric-${metric.name}`;
    tile.title = metric.meaning ?? '';
    byId('metrics').append(tile);
    if (hadFocus && radio.checked) radio.focus();
  }
}
