// Keeps the view in the address, after "#", for a reload, Back or a link. Anyone can write an
// address, so its values are only compared with what the page has, or shown as text.

// While these are typed or dragged, they make one step of the history and not dozens.
const GRADUAL_KEYS = ['search', 'held', 'at'];
const MAX_SEARCH_LENGTH = 1000;

/** Any part calls it after the reader has changed what it shows. */
function announceChoice() {
  dispatchEvent(new Event('choice'));
}

/**
 * @param {string|null} text as in "3.17.4"
 * @return {number[]} up to the first that is no number
 */
function parseZoom(text) {
  return /^\d+(\.\d+)*/.exec(text ?? '')?.[0].split('.').map(Number) ?? [];
}

/** @param {string|null} text */
function parseSearch(text) {
  return (text ?? '').slice(0, MAX_SEARCH_LENGTH).trim();
}

/**
 * Restores the view now, and whenever the address changes.
 * @param {() => Record<string, string>} describe the view, with '' for what is as at first
 * @param {(address: URLSearchParams) => void} restore
 */
function followAddress(describe, restore) {
  let shown = describe();
  let lastChange = '';
  let isRestoring = false;

  const read = () => {
    isRestoring = true;
    restore(new URLSearchParams(location.hash.slice(1)));
    [shown, lastChange, isRestoring] = [describe(), '', false];
  };
  const write = () => {
    const now = describe();
    const change = Object.keys(now).filter(key => now[key] !== shown[key]).join();
    if (!change) return;
    const address = new URL(location.href);
    address.hash = `${new URLSearchParams(Object.entries(now).filter(([, value]) => value))}`;
    const continues = change === lastChange && GRADUAL_KEYS.includes(change);
    history[continues ? 'replaceState' : 'pushState'](null, '', address);
    [shown, lastChange] = [now, change];
  };

  read();
  addEventListener('popstate', read);
  // One click may make several changes, and is one step.
  addEventListener('choice', () => isRestoring || queueMicrotask(write));
}
