const BYTE_RESOURCES = ["memory", "ephemeral-storage"];
const GIB = 2 ** 30;

function figure(value) {
  const digits = Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  return value.toLocaleString("en", digits);
}

function amount(resource, value) {
  return BYTE_RESOURCES.includes(resource) ? `${figure(value / GIB)}Gi` : figure(value);
}

// Reads a quantity in the forms in which the gateway writes one.
function quantity(text) {
  const [, digits, letter, binary] = /^(\d+)([a-zA-Z]?)(i?)$/.exec(text);
  const power = letter === "m" ? -1 : letter ? "KMGTPE".indexOf(letter.toUpperCase()) + 1 : 0;
  return Number(digits) * (binary ? 1024 : 1000) ** power;
}

function percent(fraction) {
  return `${Math.round(100 * fraction)}%`;
}

function span(ms) {
  const seconds = Math.max(0, Math.round(ms / 1000));
  const units = [[86400, "d"], [3600, "h"], [60, "m"], [1, "s"]];
  const first = units.findIndex(([size]) => seconds >= size || size === 1);
  const parts = units.slice(first, first + 2).map(([size, unit], n) => {
    const rest = n ? seconds % units[first][0] : seconds;
    return `${Math.floor(rest / size)}${unit}`;
  });
  return parts.filter((part, n) => !n || !part.startsWith("0")).join(" ");
}

function ago(instant) {
  if (!instant) return "";
  return html("time", { datetime: instant, title: instant }, `${span(now() - Date.parse(instant))} ago`);
}

function countdown(instant) {
  const left = Date.parse(instant) - now();
  return html("time", { datetime: instant, title: instant }, left > 0 ? `in ${span(left)}` : "now");
}

// A resource may be called `constructor`, which every object seems to have.
function own(values, name) {
  return Object.hasOwn(values, name) ? values[name] : undefined;
}
