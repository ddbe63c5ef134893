// The heading, the findings and the tiles.

// In the order of the marks in styled.h, which start at \x10.
const STYLES = ['', 'bold', 'dim', 'alert', 'caution', 'calm', 'accent'];

/** @param {string} styled */
function styleAtStart(styled) {
  return STYLES[styled.charCodeAt(0) - 0x10];
}

/** @param {string} styled */
function unstyled(styled) {
  return styled.replace(/[\x10-\x16]/g, '');
}

/**
 * @param {string} styled
 * @param {(row: number) => void} [reveal] makes a link of the number before a stack's name
 * @return {Node[]}
 */
function styledNodes(styled, reveal) {
  return styled.split(/(?=[\x10-\x16])|(?=#\d+ \x11)/).map(part => {
    if (reveal && /^#\d+ $/.test(part))
      return element(
          'span', '', button('plain link', () => reveal(Number(part.slice(1)) - 1), part.trim()),
          ' ');
    return element('span', styleAtStart(part) ?? '', unstyled(part));
  });
}

/**
 * @param {string} id
 * @param {string} styled parts, set apart by two spaces
 */
function showChips(id, styled) {
  const parts = styled.split(/ {2,}/).filter(unstyled);
  byId(id).replaceChildren(...parts.map(part => element('span', '', ...styledNodes(part))));
}

/**
 * @param {ProcessData} process
 * @param {(row: number) => void} reveal
 */
function showSummary(process, reveal) {
  const [heading, ...lines] = process.summary;
  document.title = `${process.name} · heapwatch`;
  byId('name').textContent = process.name;
  byId('live-label').textContent =
      process.look?.hasOlderBlocks ? 'Live since the attach' : 'Live heap';
  byId('command').textContent = process.command;
  showChips('facts', heading.slice(heading.indexOf('\x10') + 1));

  const paragraphs = lines.filter(Boolean).map(line => {
    const style = styleAtStart(line);
    const className = style === 'alert' || style === 'caution' ? `callout is-${style}` : '';
    const typeset = line.replace(/ -> /g, ' → ').replace(' +- ', ' ± ');
    return element('p', className, ...styledNodes(typeset, reveal));
  });
  const ofClass = (/** @type {string} */ name) =>
      paragraphs.filter(each => each.className === name);
  byId('summary').replaceChildren(
      ...['callout is-alert', 'callout is-caution', ''].flatMap(ofClass));
  if (process.advice) byId('summary').append(element('p', 'dim', process.advice));
}

/**
 * @param {PageData} page
 * @param {(index: number) => void} onChoice
 */
function showProcesses(page, onChoice) {
  const chooser = /** @type {HTMLSelectElement} */ (byId('process'));
  showChips('overview', page.overview ?? '');
  chooser.hidden = page.processes.length < 2;
  chooser.onchange = () => onChoice(chooser.selectedIndex);
  for (const process of page.processes) {
    const {totals} = process.moments[process.moments.length - 1];
    const facts = [
      process.name,
      unstyled(process.state),
      process.hasCalls && `${formatAmount(process, 'bytes', totals.live)} live`,
      process.look && `${formatAmount(process, 'size', process.look.rssBytes)} resident`,
      totals.growth && `growing ${formatRate(totals.growth)}`,
      process.warningCount && formatCountOf(process.warningCount, 'warning'),
    ];
    chooser.add(new Option(facts.filter(Boolean).join(' · ')));
  }
}

/**
 * @param {View} view
 * @param {Figure} metric
 */
function tileRemark(view, metric) {
  const {totals} = view.moment;
  if (metric.name === 'live') {
    const error = totals.error === null ? '' : `±${formatSize(totals.error)} `;
    const age = view.process.look?.hasOlderBlocks ? 'new ' : '';
    return `${error}in ${view.amount(totals.blocks, 'count')} ${age}block${
        totals.blocks === 1 ? '' : 's'}`;
  }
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
    figure.title = COUNTS.format(total);
    const tile = element(
        'label', 'card tile', radio, element('span', '', metric.title), figure,
        element('span', '', tileRemark(view, metric)));
    tile.id = `metric-${metric.name}`;
    tile.title = metric.meaning ?? '';
    byId('metrics').append(tile);
    if (hadFocus && radio.checked) radio.focus();
  }
}
