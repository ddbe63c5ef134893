// One process's data, unpacked so that tens of thousands of stacks can be scanned at each
// keystroke.

/** Lists of numbers, one for each row, laid end to end. */
class Lists {
  /**
   * @param {Int32Array} starts where each list starts in items, and where the last ends
   * @param {Uint16Array|Uint32Array} items
   */
  constructor(starts, items) {
    this.starts = starts;
    this.items = items;
  }

  /** @param {number} row */
  of(row) {
    return this.items.subarray(this.starts[row], this.starts[row + 1]);
  }
}

/**
 * @param {string} search part of a name, in either case; or in quotes, a whole one
 * @return {(name?: string|null) => boolean}
 */
function matcherOf(search) {
  const whole = /^"(.+)"$/.exec(search)?.[1];
  const part = search.replace(/^"/, '').toLowerCase();
  return name => whole ? name === whole : !!name?.toLowerCase().includes(part);
}

class Profile {
  /**
   * @param {ProcessData} data
   * @param {string} unknownCallers
   */
  constructor(data, unknownCallers) {
    this.data = data;
    this.rowCount = data.rows.length / 2;
    /** @type {FunctionData[]} */
    this.functions = [...data.functions, {name: unknownCallers, module: ''}];
    /** The function that stands for them. */
    this.unknownCallers = data.functions.length;
    this.frames = data.locations.flat();
    this.frames.push({fn: this.unknownCallers, source: null, isWrapper: false, isInlined: false});
    /** Each row's frames, innermost first. */
    this.stacks = this.unfoldNodes();
    this.metrics = data.figures.filter(figure => this.isOffered(figure));
    /** @type {Map<boolean, Lists>} */
    this.pathsByFolding = new Map();
    /** @type {Map<boolean, Uint32Array>} */
    this.titlesByFolding = new Map();
    /** @type {Map<string, Float64Array>} */
    this.columns = new Map();
    this.columnsMoment = -1;
  }

  /** @param {Figure} figure */
  isOffered(figure) {
    if (figure.rowKind && !this.data.rowKinds[figure.rowKind].count) return false;
    return figure.role === 'metric' &&
        this.data.moments[this.data.moments.length - 1].totals[figure.name] !== null;
  }

  /**
   * There are millions, and scanning them is bound by memory.
   * @param {number} length
   */
  newItems(length) {
    const isSmall = Math.max(this.frames.length, this.functions.length) <= 0xffff;
    return isSmall ? new Uint16Array(length) : new Uint32Array(length);
  }

  unfoldNodes() {
    const {locations, nodes, rows} = this.data;
    const firstFrames = new Int32Array(locations.length + 1);
    locations.forEach((frames, i) => firstFrames[i + 1] = firstFrames[i] + frames.length);
    const depths = new Int32Array(nodes.length / 2);
    for (let node = 0; node < depths.length; node++) {
      const back = nodes[2 * node];
      depths[node] = (back && depths[node - back]) + locations[nodes[2 * node + 1]].length;
    }
    const starts = new Int32Array(this.rowCount + 1);
    for (let row = 0; row < this.rowCount; row++) {
      const node = rows[2 * row];
      starts[row + 1] = starts[row] + (node < 0 ? 1 : depths[node] + 1 - rows[2 * row + 1]);
    }

    // The place that a broken stack has to spare keeps the frame for unknown callers.
    const items = this.newItems(starts[this.rowCount]).fill(this.frames.length - 1);
    for (let row = 0; row < this.rowCount; row++) {
      let length = starts[row];
      for (let node = rows[2 * row]; node >= 0; node -= nodes[2 * node] || node + 1) {
        const location = nodes[2 * node + 1];
        for (let f = firstFrames[location]; f < firstFrames[location + 1]; f++) items[length++] = f;
      }
    }
    return new Lists(starts, items);
  }

  /**
   * A row's frames as they are shown, innermost first. Never empty.
   * @param {number} row
   * @param {boolean} folds
   */
  framesOf(row, folds) {
    const all = Array.from(this.stacks.of(row), frame => this.frames[frame]);
    const kept = folds ? all.filter(frame => !frame.isWrapper) : all;
    return kept.length ? kept : [all[0]];
  }

  /**
   * The frame that titles each row.
   * @param {boolean} folds
   */
  titles(folds) {
    let titles = this.titlesByFolding.get(folds);
    if (titles) return titles;
    const {starts, items} = this.stacks;
    const ranks =
        Int8Array.from(this.frames, frame => frame.isWrapper ? -1 : frame.precedence ?? 0);
    const highest = ranks.reduce((a, b) => Math.max(a, b), 0);
    titles = new Uint32Array(this.rowCount);
    for (let row = 0; row < this.rowCount; row++) {
      let title = items[starts[row]];
      for (let i = starts[row]; folds && i < starts[row + 1] && ranks[title] < highest; i++) {
        if (ranks[items[i]] > ranks[title]) title = items[i];
      }
      titles[row] = title;
    }
    this.titlesByFolding.set(folds, titles);
    return titles;
  }

  /**
   * The functions of framesOf, for every row.
   * @param {boolean} folds
   */
  paths(folds) {
    let paths = this.pathsByFolding.get(folds);
    if (paths) return paths;
    const {starts, items} = this.stacks;
    const shown = Int32Array.from(this.frames, frame => folds && frame.isWrapper ? -1 : frame.fn);
    paths = new Lists(new Int32Array(starts.length), this.newItems(items.length));
    for (let row = 0, length = 0; row < this.rowCount; row++) {
      for (let i = starts[row]; i < starts[row + 1]; i++) {
        if (shown[items[i]] >= 0) paths.items[length++] = shown[items[i]];
      }
      if (length === paths.starts[row]) paths.items[length++] = this.frames[items[starts[row]]].fn;
      paths.starts[row + 1] = length;
    }
    this.pathsByFolding.set(folds, paths);
    return paths;
  }

  /**
   * A figure for each row; NaN where it was not measured.
   * @param {string} name
   * @param {number} moment
   */
  column(name, moment) {
    if (moment !== this.columnsMoment) this.columns.clear();
    this.columnsMoment = moment;
    let column = this.columns.get(name);
    if (column) return column;
    column = new Float64Array(this.rowCount);
    for (const earlier of this.data.moments.slice(0, moment + 1)) {
      const changes = earlier.changes[name] ?? [];
      for (let i = 0, row = 0; i < changes.length; i += 2) {
        row += changes[i] ?? 0;
        column[row] = changes[i + 1] ?? NaN;
      }
    }
    this.columns.set(name, column);
    return column;
  }

  /**
   * Which functions and rows match in a name, file or module.
   * @param {string} text
   */
  search(text) {
    const has = matcherOf(text);
    const named = this.functions.map(fn => has(fn.name) || has(fn.module) || has(fn.fullName));
    const frames = Uint8Array.from(this.frames, frame => +(named[frame.fn] || has(frame.source)));
    const functions = new Uint8Array(this.functions.length);
    this.frames.forEach((frame, i) => functions[frame.fn] |= frames[i]);

    const {starts, items} = this.stacks;
    const rows = new Uint8Array(this.rowCount);
    for (let row = 0; row < this.rowCount; row++) {
      for (let i = starts[row]; i < starts[row + 1] && !rows[row]; i++)
        rows[row] = frames[items[i]];
    }
    return {functions, rows};
  }

  /**
   * @param {number} row
   * @return {RowKind & {place: number, number: number}} with the row's number among its kind
   */
  kindOf(row) {
    const kinds = this.data.rowKinds;
    let place = 0;
    for (; row >= kinds[place].count; place++) row -= kinds[place].count;
    return {...kinds[place], place, number: row + 1};
  }

  /**
   * @param {number} row
   * @param {Figure} figure
   */
  hasFigure(row, figure) {
    return figure.rowKind === null || figure.rowKind === this.kindOf(row).place;
  }

  /**
   * As in the text report.
   * @param {number} row
   */
  numberOf(row) {
    const {prefix, number} = this.kindOf(row);
    return `${prefix}${number}`;
  }

  /**
   * @param {string} number anything; from numberOf if it is to name a row
   * @return {number|undefined}
   */
  rowOf(number) {
    const [, prefix, digits] = /^([A-Z]?)([1-9]\d*)$/.exec(number) ?? [];
    let first = 0;
    for (const kind of this.data.rowKinds) {
      if (kind.prefix === prefix && +digits <= kind.count) return first + +digits - 1;
      first += kind.count;
    }
    return undefined;
  }
}
