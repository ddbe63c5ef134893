// The answer and the other findings, with links to the stacks that they name.

// As stack_name, in answer_text.c, writes one: "#3 " and a bold name, perhaps with its line.
const NUMBERED_STACK = /#(\d+) \x11[^\x10]*\x10(, \x16[^\x10]*\x10)?/g;
// Not a nameless frame "under" a caller, which is two names.
const CLIPPED_NAME = /(?<=\x11)(?![^\x10]* under )[^\x10]*\.\.[^\x10]*/;
const MAX_NAME_IN_SUMMARY = 90;
// Several in a list get a line each, and so does what follows of the first.
const END_OF_ITEM = /(?<=;) (?=$|[\d,]+ more)| (?=The first is held)/g;

// Where a sentence names an option, the page has a tile or a card that shows the same.
const PARTS_FOR_OPTIONS = [
  {option: '--view mappings', title: 'Mapped', metric: 'mapped'},
  {option: '--view touches', title: 'First touched', metric: 'touched'},
  {option: '--sort growth', title: 'Growth', metric: 'growth'},
  {option: '--view holders', title: 'What holds what', id: 'held-flame-title'},
  {option: '--view types', title: 'Types', id: 'types-title'},
];

/**
 * @param {ProcessData} process
 * @param {string} line styled
 * @param {Calls} calls
 * @return {Array<{text: string, label: string, at: number, go: () => void}>} from left to right
 */
function linksIn(process, line, calls) {
  const {profile} = calls;
  const toStack = (/** @type {string} */ text, /** @type {number} */ row, name = '') => {
    const whole = name || profile.functions[profile.framesOf(row, true)[0].fn].name;
    // A terminal's line has less room for a name.
    const label = text.replace(CLIPPED_NAME, () => fitName(whole, MAX_NAME_IN_SUMMARY, false));
    return {text, label, at: line.indexOf(text), go: () => calls.reveal(row)};
  };
  const toParts = PARTS_FOR_OPTIONS.map(({option, title, metric, id}) => {
    const go = () => {
      if (metric) calls.showEnd(metric);
      byId(id ?? 'metrics').scrollIntoView();
    };
    return {text: option, label: title, at: line.indexOf(option), go};
  });
  return [
    ...process.causes.map(cause => toStack(cause.name, cause.rows[0], cause.caller)),
    ...[...line.matchAll(NUMBERED_STACK)].map(match => toStack(match[0], +match[1] - 1)),
    ...toParts,
  ].filter(each => each.at >= 0)
      .sort((a, b) => a.at - b.at);
}

/** @param {string} line styled */
function classOfLine(line) {
  const style = line.startsWith('\x11Next:') ? 'step' : styleAtStart(line);
  return ['alert', 'caution', 'step'].includes(style) ? `callout is-${style}` : '';
}

/**
 * @param {ProcessData} process
 * @param {string} line styled
 * @param {Calls} calls
 */
function summaryParagraph(process, line, calls) {
  const paragraph = element('p', classOfLine(line));
  let done = 0;
  const appendUpTo = (/** @type {number} */ end) => {
    const text = line.slice(done, end).replace(' +- ', ' ± ').replace(/ -> /g, ' → ');
    paragraph.append(...styledNodes(done ? text.replace(END_OF_ITEM, '\n') : text));
  };
  for (const {text, label, at, go} of linksIn(process, line, calls)) {
    if (at < done) continue;
    appendUpTo(at);
    paragraph.append(link(go, ...styledNodes(label)));
    done = at + text.length;
  }
  appendUpTo(line.length);
  return paragraph;
}

/**
 * @param {ProcessData} process
 * @param {Calls} calls
 */
function showSummary(process, calls) {
  byId('summary').replaceChildren(
      ...process.summary.map(line => summaryParagraph(process, line, calls)));
  if (process.advice) byId('summary').append(element('p', 'dim', process.advice));
  byId('summary').hidden = !byId('summary').children.length;
}
