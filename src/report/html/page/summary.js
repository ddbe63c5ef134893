// The answer and the other findings, with links to the stacks that they name.

// As stack_name, in answer_text.c, writes one: "#3 " and a bold name, perhaps with its line.
const NUMBERED_STACK = /#(\d+) \x11[^\x10]*\x10(, \x16[^\x10]*\x10)?/g;

/**
 * @param {ProcessData} process
 * @param {string} line styled
 * @return {Array<{name: string, row: number, at: number}>} from left to right
 */
function stacksNamedIn(process, line) {
  const causes = process.causes.map(cause => ({...cause, at: line.indexOf(cause.name)}));
  const numbered = [...line.matchAll(NUMBERED_STACK)].map(
      match => ({name: match[0], row: +match[1] - 1, at: match.index ?? 0}));
  return [...causes.filter(cause => cause.at >= 0), ...numbered].sort((a, b) => a.at - b.at);
}

/** @param {string} line styled */
function classOfLine(line) {
  const style = line.startsWith('\x11Next:') ? 'step' : styleAtStart(line);
  return ['alert', 'caution', 'step'].includes(style) ? `callout is-${style}` : '';
}

/**
 * @param {ProcessData} process
 * @param {string} line styled
 * @param {(row: number) => void} reveal
 */
function summaryParagraph(process, line, reveal) {
  const paragraph = element('p', classOfLine(line));
  let done = 0;
  for (const {name, row, at} of stacksNamedIn(process, line)) {
    if (at < done) continue;
    const before = line.slice(done, at);
    // Several in a list get a line each.
    paragraph.append(...styledNodes(done ? before.replace(/; $/, ';\n') : before));
    paragraph.append(link(() => reveal(row), ...styledNodes(name)));
    done = at + name.length;
  }
  paragraph.append(...styledNodes(line.slice(done).replace(' +- ', ' ± ').replace(/ -> /g, ' → ')));
  return paragraph;
}

/**
 * @param {ProcessData} process
 * @param {(row: number) => void} reveal
 */
function showSummary(process, reveal) {
  byId('summary').replaceChildren(
      ...process.summary.map(line => summaryParagraph(process, line, reveal)));
  if (process.advice) byId('summary').append(element('p', 'dim', process.advice));
  byId('summary').hidden = !byId('summary').children.length;
}
