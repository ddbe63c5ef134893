// Stacks merged by function. A call is split into its children only when someone looks that
// closely.

class Call {
  /**
   * @param {CallTree} tree
   * @param {Call|null} parent
   * @param {number} fn -1 for the root
   */
  constructor(tree, parent, fn) {
    this.tree = tree;
    this.parent = parent;
    this.fn = fn;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    /** @type {number[]} */
    this.rows = [];
    this.value = 0;
    /** Its width. In a comparison, gains and losses both add to it. */
    this.weight = 0;
    this.growingWeight = 0;
    /** @type {Call[]|null} */
    this.knownChildren = null;
  }

  /** @param {number} row */
  add(row) {
    const value = this.tree.values[row];
    this.rows.push(row);
    this.value += value;
    this.weight += Math.abs(value);
    if (this.tree.growth[row]) this.growingWeight += Math.abs(value);
  }

  /** @return {Call[]} the widest first */
  children() {
    if (this.knownChildren) return this.knownChildren;
    const {paths: {starts, items}, isInverted} = this.tree;
    /** @type {Map<number, Call>} */
    const byFunction = new Map();
    /** @type {Call|undefined} */
    let child;
    for (const row of this.rows) {
      if (starts[row] + this.depth >= starts[row + 1]) continue;
      const fn = items[isInverted ? starts[row] + this.depth : starts[row + 1] - 1 - this.depth];
      if (child?.fn !== fn) child = byFunction.get(fn);
      if (!child) byFunction.set(fn, child = new Call(this.tree, this, fn));
      child.add(row);
    }
    return this.knownChildren = [...byFunction.values()].sort((a, b) => b.weight - a.weight);
  }

  /** @return {number[]} the functions that lead here */
  path() {
    return this.parent ? [...this.parent.path(), this.fn] : [];
  }
}

class CallTree {
  /**
   * @param {Lists} paths
   * @param {Float64Array} values
   * @param {Float64Array} growth
   * @param {boolean} isInverted
   */
  constructor(paths, values, growth, isInverted) {
    this.paths = paths;
    this.values = values;
    this.growth = growth;
    this.isInverted = isInverted;
    this.root = new Call(this, null, -1);
    for (let row = 0; row < values.length; row++) {
      if (values[row]) this.root.add(row);
    }
  }

  /**
   * As far along the path as this tree goes.
   * @param {number[]} path
   */
  follow(path) {
    let call = this.root;
    for (const fn of path) {
      const child = call.children().find(each => each.fn === fn);
      if (!child) break;
      call = child;
    }
    return call;
  }
}
