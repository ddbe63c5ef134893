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

/** @param {string} styled */
function styledNodes(styled) {
  return styled.split(/(?=[\x10-\x16])/)
      .map(part => element('span', styleAtStart(part) ?? '', unstyled(part)));
}
