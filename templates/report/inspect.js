import { add, byId, percent } from "./common.js";

/**
 * @typedef {object} Kernel
 * @property {string} name
 * @property {string} signature
 * @property {string} arch
 * @property {number} [registers]
 * @property {number} [shared_bytes]
 * @property {number} [constant_bytes]
 * @property {number} [stack_bytes]
 * @property {?number} [spill_bytes]
 * @property {?number} occupancy
 * @property {?string} limited_by
 * @property {?number} best_block_size
 * @property {number} [curve]
 *
 * @typedef {object} Inspection
 * @property {string} title
 * @property {{arch: string, bytes: number}[]} images
 * @property {{capability: string, products: string, runs: string, lowest_driver: ?number}[]} gpus
 * @property {Kernel[]} kernels
 * @property {[number, number, string][][]} curves Block size, occupancy and what limits it.
 */

/** More rows than this make a browser slow; the filter and the sorting reach the rest. */
const MOST_ROWS = 1000;
/** @type {[keyof Kernel, string][]} */
const COLUMNS = [
  ["name", "Kernel"],
  ["arch", "Arch"],
  ["registers", "Registers"],
  ["shared_bytes", "Shared"],
  ["constant_bytes", "Constant"],
  ["stack_bytes", "Stack"],
  ["spill_bytes", "Spills"],
  ["occupancy", "Occupancy"],
  ["limited_by", "Limited by"],
  ["best_block_size", "Best block"],
];
/** @type {Record<string, string>} */
const WORDS = { machine_code: "machine code", jit: "JIT from PTX", partly: "runs partly", no: "does not run" };

/** @type {Inspection} */
const report = JSON.parse(byId("data").textContent ?? "");
const filter = /** @type {HTMLInputElement} */ (byId("filter"));
let chosen = report.kernels[0];

function drawPlot() {
  const plot = byId("plot");
  plot.replaceChildren();
  const curve = chosen?.curve === undefined ? undefined : report.curves[chosen.curve];
  const note = curve ? "Theoretical occupancy against block size" : "Its occupancy is not known before it is loaded.";
  byId("caption").textContent = chosen ? `${chosen.signature} on ${chosen.arch}\n${note}` : "";
  if (!curve) return;
  const x = (/** @type {number} */ block) => 45 + (block / 1024) * 375;
  const y = (/** @type {number} */ share) => 255 - share * 240;
  for (const step of [0, 0.25, 0.5, 0.75, 1]) {
    add(plot, "line", { x1: x(0), x2: x(1024), y1: y(step), y2: y(step) });
    add(plot, "text", { x: x(0) - 6, y: y(step) + 4, "text-anchor": "end" }, percent(step));
    add(plot, "text", { x: x(step * 1024), y: y(0) + 18, "text-anchor": "middle" }, String(step * 1024));
  }
  add(plot, "text", { x: x(512), y: y(0) + 38, "text-anchor": "middle" }, "threads in a block");
  add(plot, "polyline", { points: curve.map(([block, share]) => `${x(block)},${y(share)}`).join(" ") });
  for (const [block, share, limit] of curve) {
    const dot = add(plot, "circle", { cx: x(block), cy: y(share), r: block === chosen.best_block_size ? 6 : 3 });
    add(dot, "title", {}, `${block} threads: ${percent(share)}, limited by ${limit.replace("_", " ")}`);
  }
}

/**
 * @param {Kernel} kernel
 * @param {keyof Kernel} key
 */
function cellText(kernel, key) {
  const value = kernel[key];
  if (value === null || value === undefined) return "–";
  if (key === "limited_by") return String(value).replace("_", " ");
  return key === "occupancy" ? percent(Number(value)) : String(value);
}

function drawRows() {
  const words = filter.value.toLowerCase().split(" ");
  const matching = report.kernels.filter((kernel) =>
    words.every((word) => `${kernel.signature} ${kernel.arch}`.toLowerCase().includes(word)),
  );
  const shown = matching.slice(0, MOST_ROWS);
  byId("count").textContent = `${shown.length} of ${report.kernels.length}; sizes in bytes. Choose a row to plot it.`;
  byId("rows").replaceChildren();
  for (const kernel of shown) {
    const row = add(byId("rows"), "tr", { title: kernel.signature, tabindex: 0, class: kernel === chosen ? "chosen" : "" });
    for (const [key] of COLUMNS) {
      add(row, "td", key === "spill_bytes" && kernel.spill_bytes ? { class: "bad" } : {}, cellText(kernel, key));
    }
    const choose = () => {
      document.querySelector(".chosen")?.classList.remove("chosen");
      row.classList.add("chosen");
      chosen = kernel;
      drawPlot();
    };
    row.addEventListener("click", choose);
    row.addEventListener("focus", choose);
  }
}

for (const [key, label] of COLUMNS) {
  const head = add(byId("head"), "th", { scope: "col" });
  add(head, "button", { type: "button" }, label);
  head.addEventListener("click", () => {
    const sign = head.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of byId("head").children) other.removeAttribute("aria-sort");
    head.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const { compare } = new Intl.Collator("en", { numeric: true });
    report.kernels.sort(({ [key]: a }, { [key]: b }) => {
      const areNumbers = typeof a === "number" && typeof b === "number";
      return sign * (areNumbers ? a - b : compare(String(a ?? ""), String(b ?? "")));
    });
    drawRows();
  });
}

document.title = report.title;
byId("title").textContent = report.title;
/** @type {Map<string, number>} */
const sizes = new Map();
for (const { arch, bytes } of report.images) sizes.set(arch, (sizes.get(arch) ?? 0) + bytes);
const images = [...sizes].map(([arch, bytes]) => `${arch} (${Math.ceil(bytes / 1024).toLocaleString("en")} KiB)`);
byId("images").textContent = `Holds ${images.join(", ")}.`;
for (const { capability, products, runs, lowest_driver } of report.gpus) {
  const driver = lowest_driver ? `, driver ${lowest_driver}+` : "";
  add(byId("gpus"), "li", { class: runs }, `${capability} · ${products}\n${WORDS[runs]}${driver}`);
}
filter.addEventListener("input", drawRows);
drawRows();
drawPlot();
