// What the page is of: the process, the run, and the menu of the other processes.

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
 * @return {Array<Node|string>} what a difference is between
 */
function describeSides(process) {
  const name = (/** @type {string} */ text) => element('span', 'code bold', text);
  const run = process.inputs ? name(process.inputs) : 'this run';
  const end = formatTime(process.moments[process.moments.length - 1].timeNs);
  if (process.isComparison)
    return ['Changes from ', process.base ? name(process.base) : 'a base run', ' to ', run];
  return [`Changes from ${formatTime(process.sinceNs)} to ${end} in `, run];
}

/** @param {ProcessData} process */
function showHeading(process) {
  document.title = `${process.name} · heapwatch`;
  byId('name').textContent = process.name;
  byId('command').textContent = process.command;
  showChips('facts', process.header.slice(process.header.indexOf('\x10') + 1));
  byId('sides').hidden = !process.isDifference;
  byId('sides').replaceChildren(...describeSides(process));
}

/**
 * Fills the menu, and returns it.
 * @param {PageData} page
 */
function listProcesses(page) {
  const chooser = /** @type {HTMLSelectElement} */ (byId('process'));
  showChips('overview', page.overview ?? '');
  chooser.hidden = page.processes.length < 2;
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
  return chooser;
}
