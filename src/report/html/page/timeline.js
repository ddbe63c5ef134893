// The heap over time. It is also the slider that chooses the moment.

const PLOT = {
  left: 62,
  right: 12,
  top: 10,
  bottom: 22
};
const TIME_STEPS_NS = [
  0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1,  0.2,   0.5,   1,     2,      5,      10,      30,
  60,    120,   300,   600,  1800, 3600, 7200, 21600, 43200, 86400, 172800, 604800, 2592000,
].map(seconds => Math.round(seconds * 1e9));

/**
 * @param {number[]} values
 * @param {number} wanted
 * @return {number} its index
 */
function nearest(values, wanted) {
  const distances = values.map(value => Math.abs(value - wanted));
  return distances.lastIndexOf(Math.min(...distances));
}

class Timeline {
  /**
   * @param {View} view
   * @param {Choose} choose
   */
  constructor(view, choose) {
    this.view = view;
    this.choose = choose;
    this.svg = byId('timeline');
    this.svg.onpointerdown = this.svg.onpointermove = event => this.onPointer(event);
    this.svg.onpointerleave = hideTip;
    this.svg.onkeydown = event => this.onKey(event);
    byId('to-end').onclick = () => {
      choose({moment: this.view.process.moments.length - 1});
      this.svg.focus();
    };
    byId('show-rss').onchange = () => this.draw();
    new ResizeObserver(() => this.draw()).observe(byId('page'));
    this.resetRss();
  }

  /**
   * Resident memory is left out at first if it would flatten the heap, unless it rose by far more.
   */
  resetRss() {
    const [heap, rss] = [this.highest(1), this.highest(2)];
    const rise = rss - (this.view.process.timeline.find(point => point[2])?.[2] ?? rss);
    inputById('show-rss').checked = rss < 8 * heap || rise > Math.max(8 * heap, rss / 20);
  }

  /** @param {1|2} series */
  highest(series) {
    const points = series === 1 ? this.heapPoints() : this.view.process.timeline;
    return Math.max(0, ...points.map(point => point[series] ?? 0));
  }

  /** @param {View} view */
  show(view) {
    const isNewProcess = view.process !== this.view.process;
    this.view = view;
    if (isNewProcess) this.resetRss();
    byId('live-label').textContent = view.liveTitle;

    const count = view.process.moments.length;
    const time = formatTime(view.moment.timeNs);
    const shown = view.isAtEnd ? `the end, at ${time}` : `the heap at ${time}`;
    byId('moment').textContent = view.process.isDifference ?
        'Everything below shows changes.' :
        view.metric.name === 'peak' ?
        `The graph shows the heap at its peak${view.isAtEnd ? '' : `, up to ${time}`}.` :
                                                              `Everything below shows ${shown}.`;
    if (count > 1 && view.isAtEnd) byId('moment').append(' Click a dot for that moment.');
    byId('to-end').hidden = view.isAtEnd;
    this.svg.setAttribute('aria-valuemin', '0');
    this.svg.setAttribute('aria-valuemax', `${count - 1}`);
    this.svg.setAttribute('aria-valuenow', `${view.choices.moment}`);
    this.svg.setAttribute('aria-valuetext', shown);
    this.draw();
  }

  endNs() {
    const {moments, timeline} = this.view.process;
    return Math.max(1, moments[moments.length - 1].timeNs, ...timeline.map(point => point[0]));
  }

  /**
   * @param {string} tag
   * @param {Record<string, string|number>} attributes
   * @param {string} text
   */
  add(tag, attributes, text = '') {
    const shape = document.createElementNS('http://www.w3.org/2000/svg', tag);
    for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, `${value}`);
    shape.textContent = text;
    this.svg.append(shape);
  }

  draw() {
    const {process, moment} = this.view;
    const {width, height} = this.svg.getBoundingClientRect();
    const [right, bottom] = [width - PLOT.right, height - PLOT.bottom];
    const showsRss = inputById('show-rss').checked;
    const most = Math.max(4, this.highest(1), showsRss ? this.highest(2) : 0) * 1.05;
    const endNs = this.endNs();
    const x = (/** @type {number} */ ns) => PLOT.left + (right - PLOT.left) * ns / endNs;
    const y = (/** @type {number} */ bytes) => bottom - (bottom - PLOT.top) * bytes / most;

    this.svg.replaceChildren();
    for (let bytes = 0; bytes <= most; bytes += 2 ** Math.ceil(Math.log2(most / 5))) {
      this.add('path', {class: 'grid', d: `M${PLOT.left},${Math.round(y(bytes)) + .5}H${right}`});
      this.add(
          'text', {x: PLOT.left - 8, y: y(bytes) + 4, 'text-anchor': 'end'},
          formatRoundSize(bytes));
    }
    const stepNs = TIME_STEPS_NS.find(step => x(step) - x(0) > 56) ?? endNs;
    for (let ns = 0; x(ns) < right - 8; ns += stepNs) {
      const label = ns ? formatTime(ns).replace(/\.0(?=s)/, '').replace(/(\D)0[smh]$/, '$1') : '0';
      this.add('text', {x: x(ns), y: height - 5, 'text-anchor': 'middle'}, label);
    }
    if (process.sinceNs) {
      const d = `M${x(process.sinceNs)},${PLOT.top}H${right}V${bottom}H${x(process.sinceNs)}`;
      this.add('path', {class: 'compared', d});
    }

    const points = this.heapPoints();
    const heap = points.map(([ns, live]) => `${x(ns)},${y(live)}`).join(' ');
    const rss = process.timeline.flatMap(([ns, , rss]) => rss === null ? [] : `${x(ns)},${y(rss)}`);
    if (points.length) {
      const floor = `${right},${bottom} ${x(points[0][0])},${bottom}`;
      this.add('polygon', {class: 'area', points: `${heap} ${floor}`});
    }
    if (showsRss) this.add('polyline', {class: 'rss', points: rss.join(' ')});
    this.add('polyline', {class: 'heap', points: heap});
    if (process.isDifference) return;

    // The peak's time is not recorded, so no dot stands for it.
    const chosen = this.view.metric.name === 'peak' ? null : moment;
    if (chosen)
      this.add('path', {class: 'chosen', d: `M${x(chosen.timeNs)},${PLOT.top}V${bottom}`});
    for (const each of process.moments) {
      const look = each === chosen ? {class: 'chosen', r: 5} : {class: 'stop', r: 3};
      this.add('circle', {...look, cx: x(each.timeNs), cy: y(each.liveBytes)});
    }
  }

  /** The line passes through the moments as well, unless they are changes. */
  heapPoints() {
    const {timeline, moments, isDifference} = this.view.process;
    const stops = isDifference ? [] : moments.map(each => [each.timeNs, each.liveBytes]);
    return [...timeline.map(([ns, live]) => [ns, live]), ...stops].sort((a, b) => a[0] - b[0]);
  }

  /** @param {number} wanted */
  select(wanted) {
    const {process: {moments, isDifference}, metric: {name}, choices} = this.view;
    const moment = Math.max(0, Math.min(wanted, moments.length - 1));
    // Neither the peak nor a later scan is of that moment.
    const metric = name === 'peak' || moments[moment].totals[name] === null ? 'live' : name;
    if (!isDifference && (moment !== choices.moment || metric !== name))
      this.choose({moment, metric});
  }

  /** @param {PointerEvent} event */
  onPointer(event) {
    const {timeline, moments} = this.view.process;
    const {left, width} = this.svg.getBoundingClientRect();
    const ns = this.endNs() * (event.clientX - left - PLOT.left) / (width - PLOT.left - PLOT.right);
    const picked = nearest(moments.map(each => each.timeNs), ns);
    if (event.buttons & 1) this.select(picked);

    const {isEstimate, isDifference} = this.view.process;
    const heap = (/** @type {number} */ bytes) => `${isEstimate ? '~' : ''}${formatSize(bytes)}`;
    const lines = [];
    if (timeline.length) {
      const [timeNs, live, rss] = timeline[nearest(timeline.map(point => point[0]), ns)];
      lines.push(
          element('div', 'bold', `At ${formatTime(timeNs)}`),
          element('div', '', `${byId('live-label').textContent} ${heap(live)}`),
          element('div', '', rss === null ? '' : `Resident ${formatSize(rss)}`));
    }
    if (!isDifference) {
      const {timeNs, liveBytes} = moments[picked];
      const text = `A click shows the snapshot at ${formatTime(timeNs)}, with ${heap(liveBytes)}`;
      lines.push(element('div', 'dim', text));
    }
    if (lines.length) showTip(event.clientX, event.clientY, lines);
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    /** @type {Record<string, number|undefined>} */
    const steps =
        {ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, Home: -Infinity, End: Infinity};
    const step = steps[event.key];
    if (!step || event.altKey) return;
    event.preventDefault();
    this.select(this.view.choices.moment + step);
  }
}
