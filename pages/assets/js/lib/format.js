// Numbers and times, as people read them.

const UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
const WHOLE = new Intl.NumberFormat("en");
// Sweden writes dates as ISO 8601 does.
const MOMENT = new Intl.DateTimeFormat("sv", { dateStyle: "short", timeStyle: "medium" });

export const count = (number) => WHOLE.format(number);

export const plural = (number, one, many = `${one}s`) =>
  `${count(number)} ${number === 1 ? one : many}`;

export const percent = (share) => `${Math.floor(100 * share)}%`;

export function bytes(number) {
  const power = Math.floor(Math.log2(Math.max(number, 1)) / 10);
  const scaled = number / 1024 ** power;
  return `${+scaled.toFixed(scaled < 100 && power > 0 ? 1 : 0)} ${UNITS[power]}`;
}

export const rate = (number) => `${bytes(number)}/s`;

export function duration(ms) {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))} ms`;
  if (ms < 59_950) return `${+(ms / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  return seconds < 3600
    ? inSixties(seconds, "min", "s")
    : inSixties(Math.floor(seconds / 60), "h", "min");
}

const inSixties = (number, large, small) =>
  `${Math.floor(number / 60)} ${large}${number % 60 ? ` ${number % 60} ${small}` : ""}`;

/** In the browser's time zone. A file's time can be set to any number. */
export const moment = (ms) =>
  Number.isNaN(new Date(ms).getTime()) ? `${ms} ms` : MOMENT.format(ms);

export const clock = (ms) => moment(ms).slice(-8);

/** As `ls -l` shows it. */
export function permissions({ is_directory, mode, has_acl }) {
  const letters = [..."rwxrwxrwx"].map((letter, at) => (mode & (0o400 >> at) ? letter : "-"));
  if (mode & 0o1000) letters[8] = mode & 1 ? "t" : "T";
  return `${is_directory ? "d" : "-"}${letters.join("")}${has_acl ? "+" : ""}`;
}
