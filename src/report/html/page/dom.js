// Making elements. Names from the target only ever become text nodes.

/**
 * @param {string} id
 * @return {HTMLElement}
 */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} id */
function inputById(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {...(Node|string)} children
 */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/**
 * @param {string} className
 * @param {(() => void)|null} onClick
 * @param {...(Node|string)} children
 */
function button(className, onClick, ...children) {
  const made = element('button', className, ...children);
  made.onclick = onClick;
  return made;
}

/**
 * Unlike a button, it wraps with the sentence that it is in.
 * @param {() => void} onClick
 * @param {...(Node|string)} children
 */
function link(onClick, ...children) {
  const made = element('a', 'link', ...children);
  made.setAttribute('href', '#');
  made.onclick = event => {
    event.preventDefault();
    onClick();
  };
  return made;
}

/**
 * @param {string} text
 * @param {string} className
 */
function textCell(text, className = '') {
  return element('td', className, text);
}

/**
 * A cell with a bar behind its text.
 * @param {string} text
 * @param {number} value
 * @param {number} most that of a full bar
 * @param {string} className
 */
function meteredCell(text, value, most, className = '') {
  const cell = textCell(text, `metered ${className}`);
  cell.style.setProperty('--share', `${Math.abs(value / most || 0) * 100}%`);
  cell.title = COUNTS.format(value);
  return cell;
}

/**
 * Leaves the box alone while it says the same, so that a space can be typed.
 * @param {string} id
 * @param {string} search
 */
function showSearch(id, search) {
  if (parseSearch(inputById(id).value) !== search) inputById(id).value = search;
}

/**
 * Shows the tip near a point of the window, and inside the window.
 * @param {number} x
 * @param {number} y
 * @param {Node[]} lines
 */
function showTip(x, y, lines) {
  const tip = byId('tip');
  tip.replaceChildren(...lines);
  tip.hidden = false;
  tip.style.left = '0';
  const {width, height} = tip.getBoundingClientRect();
  const right = document.documentElement.clientWidth;
  tip.style.left = `${Math.max(4, Math.min(x + 14, right - width - 8))}px`;
  tip.style.top = `${y + 18 + height > innerHeight ? y - height - 24 : y + 18}px`;
}

function hideTip() {
  byId('tip').hidden = true;
}
