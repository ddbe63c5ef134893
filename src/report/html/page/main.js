// Unpacks the data and ties the parts of the page together.

/** @return {Promise<PageData>} */
function unpackData() {
  const text = atob(byId('data').textContent ?? '');
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream('gzip')))
      .json();
}

/** @param {boolean} isDark */
function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? 'dark' : 'light';
  byId('theme').textContent = isDark ? 'Light' : 'Dark';
  dispatchEvent(new Event('theme'));
}

function followTheme() {
  const preference = matchMedia('(prefers-color-scheme: dark)');
  preference.onchange = () => setTheme(preference.matches);
  byId('theme').onclick = () => setTheme(document.documentElement.dataset.theme !== 'dark');
  setTheme(preference.matches);
}

/** @param {Choose} choose */
function connectControls(choose) {
  const search = inputById('search');
  search.oninput = () => choose({search: search.value.trim()});
  byId('fold').onchange = () => choose({folds: inputById('fold').checked, zoom: []});
  byId('invert').onchange = () => choose({isInverted: inputById('invert').checked, zoom: []});
  addEventListener('theme', () => choose({}));
  addEventListener('scroll', hideTip);
  addEventListener('keydown', event => {
    if (event.key !== '/' ||
        (event.target instanceof HTMLInputElement && event.target.type === 'search'))
      return;
    event.preventDefault();
    (byId('calls').hidden ? byId('held-search') : search).focus();
  });
}

/** @param {PageData} page */
function showPage(page) {
  const contents = new Contents();
  const open = (/** @type {number} */ index) => {
    const process = page.processes[index];
    showSummary(process, reveal);
    byId('calls').hidden = !process.hasCalls;
    contents.open(process);
    const profile = new Profile(process, page.unknownCallers);
    return {profile, moment: process.moments.length - 1, zoom: []};
  };
  const first = open(0);
  // A program that freed nearly everything would otherwise open on the leftovers.
  const {moments, hasCleanedUp} = first.profile.data;
  const telling = moments[first.moment].totals.leaked ? 'leaked' : hasCleanedUp ? 'peak' : 'live';
  const metric = page.metric === 'live' ? telling : page.metric;
  let view = new View({...first, metric, folds: page.foldsWrappers, isInverted: false, search: ''});
  const stackTable = new StackTable(view);
  const parts = [new Timeline(view, choose), new Flame(view, choose, FLAME_OF_CALLS), stackTable];

  /** @param {Partial<Choices>} changes */
  function choose(changes) {
    view = new View({...view.choices, ...changes}, view);
    if (!view.process.hasCalls) return;
    inputById('fold').checked = view.choices.folds;
    inputById('invert').checked = view.choices.isInverted;
    showTiles(view, choose);
    for (const part of parts) part.show(view);
    showSizes(view);
    showThreads(view);
  }

  /** @param {number} row one that the findings name, and they speak of the end */
  function reveal(row) {
    inputById('search').value = '';
    choose({moment: view.process.moments.length - 1, search: '', zoom: []});
    stackTable.reveal(row);
  }

  showProcesses(page, index => choose(open(index)));
  connectControls(choose);
  choose({});
}

async function start() {
  followTheme();
  const page = await unpackData();
  if (!page.processes.length) {
    byId('loading').textContent = unstyled(page.overview ?? '');
    return;
  }
  const taken =
      new Date(page.wallTimeMs).toLocaleString([], {dateStyle: 'medium', timeStyle: 'long'});
  byId('footer').textContent = `heapwatch ${page.version} · ${taken}`;
  byId('page').hidden = false;
  showPage(page);
  byId('loading').hidden = true;
}

start().catch(error => {
  byId('page').hidden = true;
  byId('loading').textContent =
      `This report cannot be shown: the file is damaged, or the browser is older than 2024. (${
          error})`;
  throw error;
});
