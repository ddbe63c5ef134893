// Text with the marks of styled.h in it, as elements.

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
 * @param {(number: string) => void} [reveal] makes a link of a stack's number and name
 * @return {Node[]}
 */
function styledNodes(styled, reveal) {
  return styled.split(/((?:#|\b[MT])\d+ \x11[^\x10-\x16]*)/).flatMap((run, i) => {
    const spans = run.split(/(?=[\x10-\x16])/)
                      .map(part => element('span', styleAtStart(part) ?? '', unstyled(part)));
    if (!reveal || i % 2 === 0) return spans;
    const number = run.slice(0, run.indexOf(' ')).replace('#', '');
    return [button('plain link', () => reveal(number), ...spans)];
  });
}
