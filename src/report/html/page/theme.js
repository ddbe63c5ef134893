// Light or dark, as the system prefers until the reader says otherwise.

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
