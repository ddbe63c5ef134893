// The answer and the other findings.

/**
 * @param {ProcessData} process
 * @param {(number: string) => void} reveal
 */
function showSummary(process, reveal) {
  const paragraphs = process.summary.filter(Boolean).map(line => {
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
