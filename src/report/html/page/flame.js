// The flame graph. It is drawn on a canvas, and only the rows in sight and the calls that are a
// pixel wide, so the number of stacks hardly matters.

const FLAME_ROW = 22;
const ROWS_AHEAD = 44;     // laid out below the top of the window; the rest wait for a scroll
const ROOM_FOR_TIP = 120;  // in the window, below the keyboard's cursor
const MIN_BOX_WIDTH = 1;
const MAX_NAME_IN_TIP = 400;

/**
 * @typedef {object} FlameKind
 * @property {string} prefix of the ids of its elements
 * @property {string} noun for a row
 * @property {string} whole the root's name
 */

/** @type {FlameKind} */
const FLAME_OF_CALLS = {
  prefix: '',
  noun: 'stack',
  whole: 'all stacks'
};

/** @typedef {{call: Call, x: number, width: number}} Box */

class Flame {
  /**
   * @param {View} view
   * @param {Choose} choose
   * @param {FlameKind} kind
   */
  constructor(view, choose, kind) {
    this.kind = kind;
    this.view = view;
    this.choose = choose;
    this.palette = new Palette(view.profile);
    this.frame = this.part('flame');
    this.canvas = /** @type {HTMLCanvasElement} */ (this.part('flame-canvas'));
    /** @type {Box[][]} by depth, from left to right */
    this.levels = [];
    /** @type {Box|undefined} under the pointer, or reached by keyboard */
    this.cursor = undefined;
    this.width = 0;
    /** The keyboard has the cursor, so a pointer that the page scrolls away from does not. */
    this.isKeyed = false;

    this.canvas.onpointermove = event => {
      this.isKeyed = false;
      this.point(this.boxAt(event), event.clientX, event.clientY);
    };
    this.canvas.onpointerleave = () => this.isKeyed || this.point(undefined, 0, 0);
    this.frame.onblur = () => this.point(undefined, 0, 0);
    this.canvas.onclick = event => this.zoomTo(this.boxAt(event)?.call);
    this.frame.onkeydown = event => this.onKey(event);
    this.frame.onscroll = () => {
      this.deepen();
      this.tellOfCursor();
    };
    addEventListener('scroll', () => requestAnimationFrame(() => this.tellOfCursor()));
    addEventListener('theme', () => {
      this.showLegend();
      this.paint();
    });
    this.part('unzoom').onclick = () => {
      this.zoomTo(this.view.tree.root);
      this.frame.focus();
    };
    new ResizeObserver(() => {
      if (this.frame.clientWidth !== this.width) requestAnimationFrame(() => this.layOut());
    }).observe(this.frame);
  }

  /** @param {string} id */
  part(id) {
    return byId(this.kind.prefix + id);
  }

  /** @param {View} view */
  show(view) {
    const hasMoved = view.zoomed !== this.view.zoomed;
    if (view.profile !== this.view.profile) this.palette = new Palette(view.profile);
    this.view = view;

    const isEmpty = !view.tree.root.weight;
    this.part('meaning').textContent = view.metric.meaning;
    this.part('unzoom').hidden = !view.zoomed.parent;
    this.part('flame-empty').textContent = view.moment.totals[view.metric.name] === null ?
        `“${view.metric.title}” was not measured until later.` :
        `No ${this.kind.noun} adds anything to “${view.metric.title}” here.`;
    this.part('flame-empty').hidden = !isEmpty;
    this.frame.hidden = this.part('flame-keys').hidden = this.part('flame-legend').hidden = isEmpty;
    this.showLegend();
    showMatches(this.part('matches'), view, this.kind.noun, this.choose);
    this.layOut();
    if (hasMoved) this.frame.scrollTop = (view.zoomed.depth - 3) * FLAME_ROW;
  }

  showLegend() {
    const entries = this.palette.legend().map(([label, color]) => {
      const swatch = element('i', 'swatch');
      swatch.style.background = color;
      return element('span', '', swatch, label);
    });
    if (this.view.tree.root.growingWeight)
      entries.push(element('span', '', element('i', 'swatch growing'), 'share that is growing'));
    this.part('flame-legend').replaceChildren(...entries);
  }

  layOut() {
    const {zoomed} = this.view;
    const width = this.width = this.frame.clientWidth;
    this.levels = [];
    for (let call = /** @type {Call|null} */ (zoomed); call; call = call.parent)
      this.levels.unshift([{call, x: 0, width}]);
    if (this.cursor) hideTip();
    this.cursor = undefined;
    this.deepen();
  }

  deepen() {
    const {zoomed} = this.view;
    const scale = this.width / zoomed.weight;
    const wanted = Math.max(zoomed.depth, this.frame.scrollTop / FLAME_ROW) + ROWS_AHEAD;
    while (this.levels.length < wanted) {
      /** @type {Box[]} */
      const level = [];
      for (const parent of this.levels[this.levels.length - 1]) {
        let x = parent.x;
        for (const call of parent.call.children()) {
          if (call.weight * scale < MIN_BOX_WIDTH) break;
          level.push({call, x, width: call.weight * scale});
          x += call.weight * scale;
        }
      }
      if (!level.length) break;
      this.levels.push(level);
    }
    this.part('flame-extent').style.height = `${this.levels.length * FLAME_ROW}px`;
    this.paint();
  }

  paint() {
    const height = this.frame.clientHeight;
    const top = this.frame.scrollTop;
    this.canvas.width = Math.round(this.width * devicePixelRatio);
    this.canvas.height = Math.round(height * devicePixelRatio);
    this.canvas.style.width = `${this.width}px`;
    this.canvas.style.height = `${height}px`;

    const context = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext('2d'));
    const style = getComputedStyle(document.body);
    const [text, alert, match] =
        ['--text', '--alert', '--match'].map(name => style.getPropertyValue(name));
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = `12px ${style.getPropertyValue('--mono')}`;
    context.textBaseline = 'middle';
    const colors = {text, alert, match};
    const letterWidth = context.measureText('m').width;
    const inSight =
        this.levels.slice(Math.floor(top / FLAME_ROW), Math.ceil((top + height) / FLAME_ROW));
    for (const box of inSight.flat())
      this.paintBox(context, box, box.call.depth * FLAME_ROW - top, colors, letterWidth);
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Box} box
   * @param {number} y
   * @param {{text: string, alert: string, match: string}} colors
   * @param {number} letterWidth
   */
  paintBox(context, box, y, colors, letterWidth) {
    const {call, x} = box;
    const {found, zoomed} = this.view;
    const [width, height] = [Math.max(box.width - 1, .6), FLAME_ROW - 1];
    const isMatch = found?.functions[call.fn];

    context.globalAlpha = !isMatch && (found || call.depth < zoomed.depth) ? .55 : 1;
    context.fillStyle = isMatch ? colors.match : this.palette.colorOf(call);
    context.fillRect(x, y, width, height);
    context.fillStyle = colors.alert;
    context.fillRect(x, y + height - 2, width * call.growingWeight / call.weight, 2);

    context.fillStyle = isMatch ? 'black' : colors.text;
    const room = Math.floor((width - 10) / letterWidth);
    const [name, amount] = [this.nameOf(call), room > 12 ? this.view.amount(call.value) : ''];
    if (room >= 4) context.fillText(fitName(name, room), x + 5, y + height / 2, width - 8);
    if (room > name.length + amount.length + 2) {
      context.globalAlpha *= .75;
      context.fillText(amount, x + width - 5 - amount.length * letterWidth, y + height / 2);
    }
    if (box !== this.cursor) return;
    context.globalAlpha = 1;
    context.strokeStyle = colors.text;
    context.strokeRect(x + .5, y + .5, width - 1, height - 1);
  }

  /** @param {Call} call */
  nameOf(call) {
    return call.parent ? this.view.profile.functions[call.fn].name : this.kind.whole;
  }

  /** @param {MouseEvent} event */
  boxAt({offsetX, offsetY}) {
    const level = this.levels[Math.floor((offsetY + this.frame.scrollTop) / FLAME_ROW)];
    return level?.find(box => box.x <= offsetX && offsetX < box.x + box.width);
  }

  /**
   * @param {Box|undefined} box
   * @param {number} x
   * @param {number} y
   */
  point(box, x, y) {
    if (box) {
      showTip(x, y, this.describe(box.call));
    } else {
      hideTip();
    }
    if (box === this.cursor) return;
    this.cursor = box;
    this.paint();
  }

  /** @param {Call} call */
  describe(call) {
    const {profile, process, tree} = this.view;
    const fn = call.parent ? profile.functions[call.fn] : null;
    const [gained, lost] = [(call.value + call.weight) / 2, (call.value - call.weight) / 2];
    const split = gained && lost ? `${this.view.amount(gained)} and ${this.view.amount(lost)}` : '';
    const facts = [
      process.isDifference ? split : formatShare(call.value, tree.root.value),
      formatCountOf(call.rows.length, this.kind.noun),
      fn?.module,
    ];
    return [
      element('div', 'code bold', this.nameOf(call)),
      element('div', 'code dim', fitName(fn?.fullName ?? '', MAX_NAME_IN_TIP, false)),
      element(
          'div', '', element('span', 'bold', this.view.amount(call.value)),
          ...facts.filter(Boolean).map(fact => ` · ${fact}`)),
    ];
  }

  /** @param {Call|undefined} call */
  zoomTo(call) {
    if (!call) return;
    hideTip();
    this.choose({zoom: call.path()});
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    if (event.altKey || !/^(Arrow|Enter| )/.test(event.key)) return;
    event.preventDefault();
    const from = this.cursor ?? this.levels[this.view.zoomed.depth][0];
    if (!event.key.startsWith('Arrow')) this.zoomTo(from.call);

    this.isKeyed = true;
    this.cursor = this.cursor ? this.neighbour(from, event.key) ?? from :
                                this.levels[this.view.zoomed.depth][0];
    const y = this.cursor.call.depth * FLAME_ROW;
    this.frame.scrollTop =
        Math.max(Math.min(this.frame.scrollTop, y), y + FLAME_ROW - this.frame.clientHeight);
    const top = this.topOf(this.cursor);
    scrollBy(0, Math.min(top - FLAME_ROW, Math.max(0, top + ROOM_FOR_TIP - innerHeight)));
    this.deepen();
    this.tellOfCursor();
  }

  /**
   * In the window.
   * @param {Box} box
   */
  topOf(box) {
    return this.frame.getBoundingClientRect().top + box.call.depth * FLAME_ROW -
        this.frame.scrollTop;
  }

  /** Scrolling hides the tip, but that of the keyboard's cursor has to follow it. */
  tellOfCursor() {
    if (!this.isKeyed || !this.cursor) return;
    const {left, top, bottom} = this.frame.getBoundingClientRect();
    const y = this.topOf(this.cursor) + FLAME_ROW / 2;
    if (y > Math.max(top, 0) && y < Math.min(bottom, innerHeight))
      showTip(left + this.cursor.x, y, this.describe(this.cursor.call));
  }

  /**
   * @param {Box} from
   * @param {string} key
   * @return {Box|undefined}
   */
  neighbour(from, key) {
    const {depth, parent} = from.call;
    if (key === 'ArrowUp') return this.levels[depth - 1]?.find(box => box.call === parent);
    if (key === 'ArrowDown')
      return this.levels[depth + 1]?.find(box => box.call.parent === from.call);
    return this.levels[depth][this.levels[depth].indexOf(from) + (key === 'ArrowLeft' ? -1 : 1)];
  }
}

/**
 * @param {string} name
 * @param {number} room in letters
 * @param {boolean} dropsScopes whether outer namespaces go first
 */
function fitName(name, room, dropsScopes = true) {
  while (dropsScopes && name.length > room && /^\w+::/.test(name))
    name = name.replace(/^\w+::/, '');
  return name.length > room ? `${name.slice(0, room - 1)}…` : name;
}
