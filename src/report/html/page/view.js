// What the reader has chosen, and what follows from it. Every part of the page draws one of these.

/**
 * @typedef {object} Choices
 * @property {Profile} profile
 * @property {number} moment
 * @property {string} metric
 * @property {boolean} folds
 * @property {boolean} isInverted
 * @property {string} search
 * @property {number[]} zoom
 */

/** @typedef {(changes: Partial<Choices>) => void} Choose */

class View {
  /**
   * @param {Choices} choices
   * @param {View} [before] lends what has not changed
   */
  constructor(choices, before) {
    const {profile, moment, folds, isInverted, search} = choices;
    const kept = (/** @type {Array<keyof Choices>} */...keys) =>
        keys.every(key => before?.choices[key] === choices[key]) ? before : undefined;

    this.choices = choices;
    this.profile = profile;
    this.process = profile.data;
    this.moment = profile.data.moments[moment];
    this.isAtEnd = moment === profile.data.moments.length - 1;
    this.liveTitle = profile.data.isLate ? 'Live since the attach' : 'Live';
    this.metric = profile.metrics.find(each => each.name === choices.metric) ?? profile.metrics[0];
    /** @type {CallTree} */
    this.tree =
        kept('profile', 'moment', 'metric', 'folds', 'isInverted')?.tree ??
        new CallTree(
            profile.paths(folds), this.column(this.metric.name), this.column('rate'), isInverted);
    this.zoomed = this.tree.follow(choices.zoom);
    /** @type {ReturnType<Profile['search']>|null} */
    this.found = kept('profile', 'search')?.found ?? (search ? profile.search(search) : null);
  }

  /** @param {string} name */
  column(name) {
    return this.profile.column(name, this.choices.moment);
  }

  /** The rows that have any of the metric, and pass the zoom and the search. */
  listedRows() {
    const {found, zoomed} = this;
    return found ? zoomed.rows.filter(row => found.rows[row]) : zoomed.rows;
  }

  /** What narrows a table, to follow its count. */
  scope() {
    const {zoomed, profile, choices: {search}} = this;
    const quoted = search.replace(/^"(.+)"$/, '$1');
    return (zoomed.parent ? ` through ${profile.functions[zoomed.fn].name}` : '') +
        (search ? ` with “${quoted}”` : '');
  }

  /**
   * @param {number|null} value
   * @param {Unit} unit
   */
  amount(value, unit = this.metric.unit) {
    return formatAmount(this.process, unit, value);
  }
}
