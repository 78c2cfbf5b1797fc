// Numbers and names as people read them.

export const UNKNOWN = "–";
const NUMBERS = new Intl.NumberFormat("en", { maximumFractionDigits: 6 });

export const plain = (value, digits = 0) => (+value.toFixed(digits) || 0).toFixed(digits).replace("-", "−");
export const signed = (value, digits = 0) => (+value.toFixed(digits) > 0 ? "+" : "") + plain(value, digits);
export const compassDeg = (bearingDeg, digits) => `${plain((bearingDeg + 720).toFixed(digits) % 360, digits)}°`;
export const significant = (value, digits) => NUMBERS.format(value.toPrecision(digits));
export const counted = (count, noun) => `${NUMBERS.format(count)} ${noun}${count === 1 ? "" : "s"}`;
export const sentenceCase = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

export function prefixed(value, unit, digits = 3) {
  const thousands = Math.min(Math.max(Math.floor(Math.log10(value) / 3), 0), 3);
  return `${significant(value / 1000 ** thousands, digits)}\u00a0${["", "k", "M", "G"][thousands]}${unit}`;
}

export function duration(seconds) {
  if (seconds < 1) return `${plain(1000 * seconds, Math.abs(seconds) < 0.01 ? 1 : 0)} ms`;
  if (seconds < 120) return `${plain(seconds)} s`;
  return seconds < 7200 ? `${plain(seconds / 60)} min` : `${plain(seconds / 3600)} h`;
}

export function range(source) {
  if (source.range_m !== null) return `${significant(source.range_m, 3)} m`;
  return source.range_wavelengths === null ? null : `${significant(source.range_wavelengths, 3)} λ`;
}
