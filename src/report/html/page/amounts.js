// Figures in words, as the text report writes them.

const COUNTS = new Intl.NumberFormat('en-US');

/**
 * As printf, which takes an exact half to the even digit where toFixed takes it up.
 * @param {number} value
 * @param {0|1} decimals
 */
function formatFixed(value, decimals) {
  const isHalf = Math.abs(value * 2 ** (decimals + 1)) % 2 === 1;
  const even = 2 * Math.round(value * 10 ** decimals / 2) / 10 ** decimals;
  return (isHalf ? even : value).toFixed(decimals);
}

/** @param {number} bytes */
function formatSize(bytes) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB', 'EiB'];
  let step = 0;
  for (; Math.abs(bytes) >= 1023.95; step++) bytes /= 1024;
  return `${formatFixed(bytes, step ? 1 : 0)} ${units[step]}`;
}

/** @param {number} bytes */
function formatRoundSize(bytes) {
  return formatSize(bytes).replace('.0 ', ' ');
}

/** @param {number} bytes */
function formatChange(bytes) {
  return `${bytes > 0 ? '+' : ''}${formatSize(bytes)}`;
}

/** @param {number} bytesPerHour */
function formatRate(bytesPerHour) {
  const [digits, unit] = formatSize(bytesPerHour).split(' ');
  const value = Number(digits);
  return `${value < 0 ? '' : '+'}${
      formatFixed(value, Math.abs(value) < 10 && unit !== 'B' ? 1 : 0)} ${unit}/h`;
}

/** @param {number} ns */
function formatTime(ns) {
  const s = Math.floor(ns / 1e9);
  if (ns < 1e6) return `${Math.floor(ns / 1e3)}µs`;
  if (s === 0) return `${Math.floor(ns / 1e6)}ms`;
  if (s < 10) return `${formatFixed(ns / 1e9, 1)}s`;
  if (s < 120) return `${s}s`;
  if (s < 3600) return `${Math.floor(s / 60)}m${s % 60}s`;
  if (s < 86400) return `${Math.floor(s / 3600)}h${Math.floor(s / 60) % 60}m`;
  return `${Math.floor(s / 86400)}d${Math.floor(s / 3600) % 24}h`;
}

/**
 * "0%" and "100%" only when exactly so.
 * @param {number} part
 * @param {number} whole
 */
function formatShare(part, whole) {
  const percent = 100 * part / whole;
  if (!Number.isFinite(percent)) return '–';
  if (percent > 0 && percent < 1) return '<1%';
  return percent > 99 && percent < 100 ? '>99%' : `${formatFixed(percent, 0)}%`;
}

/**
 * @param {number} count
 * @param {string} noun
 */
function formatCountOf(count, noun) {
  return `${COUNTS.format(count)} ${noun}${count === 1 ? '' : 's'}`;
}

/**
 * An estimate starts with "~", and a change has its sign.
 * @param {ProcessData} process
 * @param {Unit} unit
 * @param {number|null} value
 */
function formatAmount(process, unit, value) {
  if (value === null || Number.isNaN(value)) return '–';
  if (unit === 'rate') return value ? formatRate(value) : '–';
  if (unit === 'size') return formatSize(value);
  if (unit === 'time') return formatTime(value);
  const isEstimate = process.isEstimate && (unit === 'bytes' || unit === 'count');
  const marks = (isEstimate ? '~' : '') + (process.isDifference && value > 0 ? '+' : '');
  return marks + (unit === 'bytes' || unit === 'pages' ? formatSize(value) : COUNTS.format(value));
}

/**
 * The class that colours a figure.
 * @param {ProcessData} process
 * @param {Unit} unit
 * @param {number} value
 */
function toneOf(process, unit, value) {
  if (!value) return 'dim';
  if (unit === 'rate') return 'more';
  if (!process.isDifference) return '';
  return value > 0 ? 'more' : 'less';
}
