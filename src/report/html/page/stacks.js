// The table of stacks: those that have any of the metric, and pass the zoom and the search.

const CALLERS_SHOWN = 8;

class StackTable {
  /** @param {View} view */
  constructor(view) {
    this.view = view;
    /** @type {Table<number>} */
    this.table = new Table('stacks');
    /** @type {Set<number>} */
    this.opened = new Set();
  }

  /** @param {View} view */
  show(view) {
    const {profile, metric} = view;
    if (profile !== this.view.profile) this.opened.clear();
    if (metric !== this.view.metric) this.table.order = '';
    this.view = view;
    byId('stacks-title').textContent =
        profile.data.isLate && !profile.data.isDifference ? 'Stacks since the attach' : 'Stacks';
    this.table.show({
      columns: this.columns(),
      rows: view.listedRows(),
      noun: 'stack',
      scope: view.scope(),
      sortedBy: this.firstSorting(),
      lines: (row, line) => this.lines(row, line),
    });
  }

  /** What grows comes before what is merely large; the heap's numbers are in that order. */
  firstSorting() {
    const {process, metric, isAtEnd, tree} = this.view;
    if (isAtEnd && metric.name === process.numberedBy) return 'number';
    return metric.rowKind && tree.root.growingWeight && !process.isDifference ? 'trend' :
                                                                                metric.name;
  }

  /**
   * Opens a row and goes there, whether or not the view has it.
   * @param {number} row
   */
  reveal(row) {
    this.opened.delete(row);
    this.opened.add(row);
    this.table.contents.pinned = row;
    this.table.draw();
    byId(`stack-${row}`).focus({preventScroll: true});
    byId(`stack-${row}`).scrollIntoView({block: 'center'});
    announceChoice();
  }

  /** The opened row that the address names: the latest that is listed. */
  lastOpened() {
    return [...this.opened].reverse().find(row => document.getElementById(`stack-${row}`));
  }

  /**
   * Those of the metric's kind of row. One that would be all zeros leaves its room to the names.
   */
  figures() {
    const {profile, process, metric, moment} = this.view;
    if (metric.rowKind) return process.figures.filter(each => each.rowKind === metric.rowKind);
    return profile.metrics.filter(
        each => each === metric || (each.rowKind === 0 && moment.totals[each.name]));
  }

  /** @return {Array<Column<number>>} */
  columns() {
    const {profile, process, choices, metric} = this.view;
    const titles = profile.titles(choices.folds);
    const [allocs, frees, growth, verdicts] =
        ['allocs', 'frees', 'rate', 'verdict'].map(name => this.view.column(name));
    /** @type {Column<number>} */
    const freed = {
      name: 'freed',
      title: 'Freed',
      isExtra: true,
      key: row => allocs[row] ? frees[row] / allocs[row] : -1,
      cell: row => textCell(formatShare(frees[row], allocs[row])),
    };
    return [
      {
        name: 'number',
        title: '#',
        ascends: true,
        key: row => row,
        cell: row => textCell(profile.numberOf(row), 'dim'),
      },
      {
        name: 'where',
        title: 'Where',
        align: 'wide',
        ascends: true,
        key: row => profile.functions[profile.frames[titles[row]].fn].name,
        cell: row => this.where(row),
      },
      ...this.figures().map(each => this.figureColumn(each)),
      // A ratio of two differences means nothing.
      ...process.isDifference || metric.rowKind ? [] : [freed],
      {
        name: 'trend',
        title: 'Trend',
        align: 'left',
        isExtra: true,
        key: row => growth[row] || verdicts[row] - process.verdicts.length,
        cell: row => element('td', '', this.trend(row)),
      },
    ];
  }

  /**
   * @param {Figure} metric
   * @return {Column<number>}
   */
  figureColumn(metric) {
    const {profile, process, tree} = this.view;
    const [values, errors] = [metric.name, 'error'].map(name => this.view.column(name));
    const isChosen = metric === this.view.metric;
    const cell = (/** @type {number} */ row) => {
      const value = values[row];
      const text = profile.hasFigure(row, metric) ? this.view.amount(value, metric.unit) : '–';
      const tone = toneOf(process, metric.unit, value);
      const made =
          isChosen ? meteredCell(text, value, tree.root.weight, tone) : textCell(text, tone);
      made.title = Number.isNaN(value) ? '' : COUNTS.format(value);
      if (metric.name === 'live' && value && errors[row])
        made.append(element('div', 'dim', `±${formatShare(errors[row], Math.abs(value))}`));
      return made;
    };
    const {name, title} = metric;
    return {name, title, isExtra: !isChosen, key: row => values[row] || 0, cell};
  }

  /** @param {number} row */
  trend(row) {
    const verdict = this.view.process.verdicts[this.view.column('verdict')[row]];
    const rate = this.view.column('rate')[row];
    if (verdict === 'growing' && !rate) return element('span', 'dim', 'untouched');
    if (verdict === 'growing')
      return element(
          'span', 'alert', this.view.metric.name === 'growth' ? verdict : formatRate(rate));
    return element('span', 'dim', verdict === 'unknown' ? '–' : verdict);
  }

  /**
   * The folded wrapper, or what a script called, which tells apart the stacks of one line.
   * @param {number} row
   * @param {Frame} title
   */
  via(row, title) {
    const {profile} = this.view;
    const frames = profile.framesOf(row, false);
    if (title.precedence) {
      const inner =
          frames.slice(0, frames.indexOf(title)).filter(each => each.library && !each.isWrapper);
      const names = inner.reverse().map(
          ({fn, library, precedence}) => precedence ? `${library}.${profile.functions[fn].name}` :
              profile.functions[fn].isNameless ? library :
                                                 `${library} (${profile.functions[fn].name})`);
      const ends = new Set([names[0], names[names.length - 1]]);
      return names.length ? ` via ${[...ends].join(' › ')}` : '';
    }
    const wrapper = frames[frames.indexOf(title) - 1];
    const gist = wrapper && profile.functions[wrapper.fn].gist;
    return gist ? ` via ${gist}` : '';
  }

  /**
   * Nameless callers are one name, and so are the libraries between an application's lines.
   * @param {Frame} title
   * @param {Frame[]} callers
   */
  callerNames(title, callers) {
    const isApplication = title.precedence && !title.library;
    /** @type {string[]} */
    const names = [];
    callers.forEach((frame, i) => {
      const {name, isNameless} = this.view.profile.functions[frame.fn];
      if (isApplication && frame.library) {
        if (!callers[i - 1]?.library) names.push(`${frame.library} …`);
      } else if (!isNameless || names[names.length - 1] !== '…') {
        names.push(isNameless ? '…' : name);
      }
    });
    return names;
  }

  /**
   * A script's line has many stacks, which may differ in nothing else that is shown.
   * @param {number} row
   * @param {Frame} title
   */
  sizes(row, title) {
    if (!title.precedence || !this.view.isAtEnd || this.view.profile.kindOf(row).place) return '';
    const sizes = ['smallest', 'largest'].map(name => this.view.column(name)[row]);
    const amounts = new Set(sizes.map(size => this.view.amount(size, 'size')));
    return sizes[1] ? `, blocks of ${[...amounts].join(' to ')}` : '';
  }

  /** @param {number} row */
  where(row) {
    const {profile, process, choices, isAtEnd} = this.view;
    const frames = profile.framesOf(row, choices.folds);
    const first = profile.frames[profile.titles(choices.folds)[row]];
    const callers = frames.slice(frames.indexOf(first) + 1);
    const title = button(
        'plain code', null, element('span', 'bold', profile.functions[first.fn].name),
        element(
            'span', 'dim',
            ` ${first.source ?? ''}${this.via(row, first)}${this.sizes(row, first)}`));
    title.id = `stack-${row}`;
    title.setAttribute('aria-expanded', `${this.opened.has(row)}`);
    const chain = this.callerNames(first, callers)
                      .slice(0, CALLERS_SHOWN)
                      .map(name => `‹\u00a0${name}`)
                      .join(' ');
    const cell = element('td', '', title, element('div', 'callers code dim', chain));
    if (this.view.column('verdict')[row] && this.table.sorting().column?.name !== 'trend')
      cell.append(element('div', 'if-narrow', this.trend(row)));
    for (const [about, remark] of isAtEnd ? process.remarks : [])
      if (about === row) cell.append(element('div', 'remark', ...styledNodes(remark)));
    return cell;
  }

  /**
   * @param {number} row
   * @param {HTMLElement} line
   */
  lines(row, line) {
    line.className = this.opened.has(row) ? 'stack opened' : 'stack';
    line.onclick = () => {
      // A drag that selects a name is no click.
      if (!getSelection()?.isCollapsed && getSelection()?.containsNode(line, true)) return;
      if (!this.opened.delete(row)) this.opened.add(row);
      this.table.draw();
      announceChoice();
    };
    const group = groupAt(this.view, this.table.ordered, row);
    const spanning = (/** @type {string} */ className, /** @type {HTMLElement} */ cell) => {
      cell.setAttribute('colspan', `${line.children.length}`);
      return element('tr', className, cell);
    };
    const lines = [line];
    if (this.opened.has(row)) lines.push(spanning('detail', stackDetail(this.view, row)));
    if (group?.firstRow === row)
      lines.unshift(spanning('cause', groupHeading(this.view, group.cause)));
    for (const each of lines) each.classList.toggle('grouped', !!group);
    return lines;
  }
}
