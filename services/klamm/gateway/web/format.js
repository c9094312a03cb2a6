const HOUR_MS = 3_600_000;
const BYTE_RESOURCES = /^(memory|ephemeral-storage|hugepages-.*)$/;
const BYTE_UNITS = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

function figure(value) {
  const digits =
    Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  return value.toLocaleString("en", digits);
}

function amount(resource, value) {
  if (!BYTE_RESOURCES.test(resource)) return figure(value);
  const power = Math.max(
    0,
    BYTE_UNITS.findLastIndex((_, n) => value >= 1024 ** n),
  );
  return figure(value / 1024 ** power) + BYTE_UNITS[power];
}

// Reads a quantity in the forms in which the gateway writes one.
function quantity(text) {
  const [, digits, letter, binary] = /^(\d+)([a-zA-Z]?)(i?)$/.exec(text);
  const power = letter === "m" ? -1 : letter ? "KMGTPE".indexOf(letter.toUpperCase()) + 1 : 0;
  return Number(digits) * (binary ? 1024 : 1000) ** power;
}

// A half goes to the even number, as in the command's output.
function percent(fraction) {
  const rounding = { maximumFractionDigits: 0, roundingMode: "halfEven", useGrouping: false };
  return `${(100 * fraction).toLocaleString("en", rounding)}%`;
}

function span(ms) {
  const seconds = Math.max(0, Math.round(ms / 1000));
  const units = [
    [86400, "d"],
    [3600, "h"],
    [60, "m"],
    [1, "s"],
  ];
  const first = units.findIndex(([size]) => seconds >= size || size === 1);
  const parts = units.slice(first, first + 2).map(([size, unit], n) => {
    const rest = n ? seconds % units[first][0] : seconds;
    return `${Math.floor(rest / size)}${unit}`;
  });
  return parts.filter((part, n) => !n || !part.startsWith("0")).join(" ");
}

function ago(instant) {
  if (!instant) return "";
  return html(
    "time",
    { datetime: instant, title: instant },
    `${span(now() - Date.parse(instant))} ago`,
  );
}

function count(number, one, many = `${one}s`) {
  return `${figure(number)} ${number === 1 ? one : many}`;
}

function sum(numbers) {
  return numbers.reduce((total, number) => total + number, 0);
}

function countdown(instant) {
  const left = Date.parse(instant) - now();
  return html("time", { datetime: instant, title: instant }, left > 0 ? `in ${span(left)}` : "now");
}

// A resource may be called `constructor`, which every object seems to have.
function own(values, name) {
  return Object.hasOwn(values, name) ? values[name] : undefined;
}
