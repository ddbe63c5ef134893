// Unpacks the data and ties the parts of the page together.

/** @return {Promise<PageData>} */
async function unpackData() {
  // The data comes last, so that this script is there to tell of a file that was cut short.
  await new Promise(resolve => addEventListener('DOMContentLoaded', resolve));
  const text = atob(byId('data').textContent ?? '');
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream('gzip')))
      .json();
}

/** @param {Array<Calls|Holders>} parts */
function followKeys(parts) {
  addEventListener('keydown', event => {
    const isTyping = event.target instanceof HTMLInputElement && event.target.type === 'search';
    if (event.key === '/' && !isTyping) {
      event.preventDefault();
      byId(byId('calls').hidden ? 'held-search' : 'search').focus();
    } else if (event.key === 'Escape' && !(isTyping && event.target.value)) {
      // A search box empties itself.
      const isZoomed = parts.some(part => part.view.zoomed.parent);
      for (const part of parts) part.choose(isZoomed ? {zoom: []} : {search: ''});
    }
  });
}

/** @param {PageData} page */
function showPage(page) {
  const calls = new Calls(page, page.processes[0]);
  const holders = new Holders(page.processes[0]);
  const chooser = listProcesses(page);
  // A pid has an entry for each program that it ran.
  const keys = page.processes.map(({pid}, i, all) => {
    const earlier = all.slice(0, i).filter(each => each.pid === pid).length;
    return earlier ? `${pid}.${earlier}` : `${pid}`;
  });

  /**
   * @param {number} index
   * @param {URLSearchParams} address
   */
  function open(index, address) {
    const process = page.processes[index];
    chooser.selectedIndex = index;
    showHeading(process);
    showAccount(process);
    calls.open(process);
    showSummary(process, calls);
    holders.restore(process, address);
    calls.restore(address);
  }

  chooser.onchange = () => open(chooser.selectedIndex, new URLSearchParams());
  followAddress(() => {
    const view = {...calls.describe(), ...holders.describe()};
    // The service makes the page anew at a reload, and another process may then be first.
    const isChosen = chooser.selectedIndex > 0 || Object.values(view).some(Boolean);
    return {pid: keys.length > 1 && isChosen ? keys[chooser.selectedIndex] : '', ...view};
  }, address => open(Math.max(0, keys.indexOf(address.get('pid') ?? '')), address));
  followKeys([calls, holders]);
  addEventListener('scroll', hideTip, {capture: true});
}

/** @param {string} text in place of the page */
function showInstead(text) {
  byId('page').hidden = true;
  byId('loading').textContent = text;
}

async function start() {
  showInstead('Opening the report.');
  followTheme();
  if (!('DecompressionStream' in globalThis))
    return showInstead('This report needs a browser from 2024 or later.');
  const page = await unpackData().catch(() => null);
  if (!page)
    return showInstead('This file is damaged or was cut short. Copy it or write it again.');
  if (!page.processes.length) return showInstead(unstyled(page.overview ?? ''));

  const taken =
      new Date(page.wallTimeMs).toLocaleString([], {dateStyle: 'medium', timeStyle: 'long'});
  byId('footer').textContent = `heapwatch ${page.version} · ${taken}`;
  byId('page').hidden = false;
  byId('loading').hidden = true;
  showPage(page);
}

start().catch(error => {
  byId('loading').hidden = false;
  showInstead(`This report cannot be shown. (${error})`);
  throw error;
});
