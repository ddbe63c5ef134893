// The parts of the page that show a process's calls, kept to one view.

class Calls {
  /**
   * @param {PageData} page
   * @param {ProcessData} process
   */
  constructor(page, process) {
    /** @type {Choose} */
    const choose = changes => this.choose(changes);
    this.page = page;
    this.profile = new Profile(process, page.unknownCallers);
    this.view = new View(this.firstChoices(this.profile));
    this.timeline = new Timeline(this.view, choose);
    this.flame = new Flame(this.view, choose, FLAME_OF_CALLS);
    this.stacks = new StackTable(this.view);
    this.functions = new FunctionTable(choose);
    /** @type {Table<number>} */
    this.sizes = new Table('sizes', Infinity);
    /** @type {Table<Thread>} */
    this.threads = new Table('threads');
    this.tables = [this.stacks.table, this.functions.table, this.sizes, this.threads];

    const search = inputById('search');
    search.oninput = () => choose({search: parseSearch(search.value)});
    byId('fold').onchange = () => choose({folds: inputById('fold').checked, zoom: []});
    byId('invert').onchange = () => choose({isInverted: inputById('invert').checked, zoom: []});
  }

  /**
   * @param {Profile} profile
   * @return {Choices}
   */
  firstChoices(profile) {
    const {moments, firstMetric} = profile.data;
    return {
      profile,
      moment: moments.length - 1,
      metric: firstMetric,
      folds: this.page.foldsWrappers,
      isInverted: false,
      search: '',
      zoom: [],
    };
  }

  /** @param {Partial<Choices>} changes */
  choose(changes) {
    const view = this.view = new View({...this.view.choices, ...changes}, this.view);
    byId('calls').hidden = !view.process.hasCalls;
    announceChoice();
    if (!view.process.hasCalls) return;

    showSearch('search', view.choices.search);
    inputById('fold').checked = view.choices.folds;
    inputById('invert').checked = view.choices.isInverted;
    showTiles(view, changes => this.choose(changes));
    for (const part of [this.timeline, this.flame, this.stacks, this.functions]) part.show(view);
    showSizes(this.sizes, view);
    showThreads(this.threads, view);
  }

  /**
   * All of the last moment, which is what the summary speaks of.
   * @param {string} metric
   */
  showEnd(metric) {
    this.choose({moment: this.view.process.moments.length - 1, metric, search: '', zoom: []});
  }

  /** @param {number} row one that the summary names */
  reveal(row) {
    const {profile, metric} = this.view;
    if (!(row >= 0 && row < profile.rowCount)) return;
    this.showEnd(profile.hasFigure(row, metric) ? metric.name : profile.kindOf(row).metric);
    this.stacks.reveal(row);
  }

  /** @return {Record<string, string>} for the address */
  describe() {
    const {choices, profile, moment, isAtEnd, metric, zoomed} = this.view;
    const first = this.firstChoices(profile);
    const opened = this.stacks.lastOpened();
    return {
      at: isAtEnd ? '' : `${Math.round(moment.timeNs / 1e6) / 1e3}`,
      metric: metric.name === first.metric ? '' : metric.name,
      invert: choices.isInverted ? '1' : '',
      fold: choices.folds === first.folds ? '' : `${+ choices.folds}`,
      zoom: zoomed.path().join('.'),
      search: choices.search,
      stack: opened === undefined ? '' : profile.numberOf(opened),
      ...Object.fromEntries(this.tables.map(table => [table.id, table.order])),
    };
  }

  /** @param {ProcessData} process drawn by the next `restore` */
  open(process) {
    if (process !== this.profile.data)
      this.profile = new Profile(process, this.page.unknownCallers);
  }

  /** @param {URLSearchParams} address */
  restore(address) {
    const {profile} = this;
    const process = profile.data;
    const first = this.firstChoices(profile);
    const atNs = parseFloat(address.get('at') ?? '') * 1e9;
    const times = process.moments.map(each => each.timeNs);

    this.stacks.opened.clear();
    this.choose({
      profile,
      moment: Number.isFinite(atNs) ? nearest(times, atNs) : first.moment,
      metric:
          profile.metrics.find(each => each.name === address.get('metric'))?.name ?? first.metric,
      folds: address.has('fold') ? address.get('fold') === '1' : first.folds,
      isInverted: address.get('invert') === '1',
      search: parseSearch(address.get('search')),
      zoom: parseZoom(address.get('zoom')),
    });
    if (!process.hasCalls) return;
    for (const table of this.tables) table.sortBy(address.get(table.id) ?? '');
    const row = profile.rowOf(address.get('stack') ?? '');
    if (row !== undefined) this.stacks.reveal(row);
  }
}
