// An opened stack: all of its figures and frames, and a button that copies them.

/**
 * @param {View} view
 * @param {number} row
 * @return {Array<{figure: Figure, amount: string}>}
 */
function figuresOfStack(view, row) {
  return view.process.figures.flatMap(figure => {
    const {name, role, unit} = figure;
    const isShown = role === 'detail' ? view.isAtEnd :
        role === 'metric'             ? view.column(name)[row] :
                                        figure.rowKind !== null && name !== 'error';
    const value = isShown && view.profile.hasFigure(row, figure) ? view.column(name)[row] : NaN;
    return Number.isNaN(value) ? [] : [{figure, amount: view.amount(value, unit)}];
  });
}

/**
 * @param {Profile} profile
 * @param {Frame} frame
 */
function placeOfFrame(profile, frame) {
  const {module, isNameless} = profile.functions[frame.fn];
  return [frame.source, frame.isInlined && 'inlined', !isNameless && module].filter(Boolean);
}

/**
 * @param {View} view
 * @param {number} row
 */
function stackAsText(view, row) {
  const {profile, process, moment} = view;
  const figures = figuresOfStack(view, row).filter(({figure}) => figure.role === 'metric');
  const frames =
      profile.framesOf(row, false)
          .map(
              frame => ['', profile.functions[frame.fn].name, ...placeOfFrame(profile, frame)].join(
                  '  '));
  const heading = `${process.name} at ${formatTime(moment.timeNs)}: ${
      figures.map(({figure, amount}) => `${figure.title} ${amount}`).join(', ')}`;
  return `${[heading, ...frames].join('\n')}\n`;
}

/**
 * navigator.clipboard is missing where the page came by plain HTTP, as it does from the service.
 * @param {HTMLElement} shown stays selected if the browser refuses
 * @param {string} text
 */
function copyText(shown, text) {
  getSelection()?.selectAllChildren(shown);
  document.oncopy = event => {
    event.clipboardData?.setData('text/plain', text);
    event.preventDefault();
  };
  const isCopied = document.execCommand('copy');
  document.oncopy = null;
  if (isCopied) getSelection()?.removeAllRanges();
  return isCopied;
}

/**
 * @param {View} view
 * @param {number} row
 * @return {HTMLElement} a cell
 */
function stackDetail(view, row) {
  const {profile} = view;
  // A wide window has the metrics in the row itself.
  const facts = figuresOfStack(view, row).map(
      ({figure, amount}) => element(
          'div', figure.role === 'metric' || figure.rowKind ? 'if-narrow' : '',
          element('dt', '', figure.title), element('dd', '', amount)));
  const frames = element('ol', 'code');
  for (const frame of profile.framesOf(row, false)) {
    const {name, fullName} = profile.functions[frame.fn];
    const place =
        placeOfFrame(profile, frame).map(part => part === frame.source ? part : `· ${part}`);
    const item = element(
        'li', '', element('span', frame.isWrapper ? '' : 'bold', name),
        element('span', 'dim', ` ${place.join(' ')}`));
    item.title = fullName ?? '';
    frames.append(item);
  }
  const copy = button('copy', () => {
    copy.textContent = copyText(frames, stackAsText(view, row)) ? 'Copied' : 'Press Ctrl-C';
  }, 'Copy the stack');
  return element('td', '', element('dl', '', ...facts), frames, copy);
}
