import { add, byId, percent } from "./common.js";

/**
 * @typedef {{subject: string, phase: string, description: string, start: number, end: number, status: string, worker: ?object}} Span
 * @typedef {{name: string, milliseconds: number, steps: number, served: number}} Total
 * @typedef {Total & {outcome: string, chain_milliseconds: number, phases: Record<string, number>}} Source
 *
 * @typedef {object} Package
 * @property {string} name
 * @property {?string} profile
 * @property {string} status
 * @property {number} started
 * @property {number} milliseconds
 * @property {number} jobs
 * @property {{name: string, milliseconds: number, intervals: [number, number][]}[]} stages
 * @property {Total[]} phases
 * @property {Total[]} architectures
 * @property {Source[]} sources
 * @property {Span[]} longest_chain
 * @property {object[]} served
 * @property {number} fetched
 * @property {{reason: string, subjects: string[]}[]} fallbacks
 * @property {(Span & {lane: number})[]} steps
 */

/** Dark text can be read on each of these, and they stand out from a light page and from a dark one. */
const COLOURS = ["#6cb0f5", "#f5a04c", "#6fcf97", "#d99ae0", "#e8d44d", "#f28b8b", "#5fd0d6", "#b8a07e", "#a9a4f7", "#b5b5b5"];
/** @type {Record<string, string>} */
const STATUS = { running: "has been running for", finished: "took", failed: "failed after", killed: "was killed after at least" };

/** @type {{packages: Package[]}} */
const { packages } = JSON.parse(byId("data").textContent ?? "");
const phaseNames = [...new Set(packages.flatMap(({ phases }) => phases.map(({ name }) => name)))];

/** @param {string} phase */
const colour = (phase) => `--colour: ${COLOURS[phaseNames.indexOf(phase) % COLOURS.length]};`;
/** @param {number} milliseconds */
const seconds = (milliseconds) => `${(milliseconds / 1000).toFixed(1)} s`;
/** @param {{milliseconds: number}[]} items */
const sum = (items) => items.reduce((total, { milliseconds }) => total + milliseconds, 0);
/** @param {string} outcome */
const words = (outcome) => outcome.replaceAll("_", " ").replace("cmake", "CMake");
/** @type {(part: number, whole: number) => string} */
const share = (part, whole) => percent(part / Math.max(whole, 1));
/** @type {(number: number, noun: string) => string} */
const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

/**
 * Adds a table, and returns its rows.
 * @param {Element} parent
 * @param {string[]} head
 * @param {(string | number)[][]} rows
 */
function addTable(parent, head, rows) {
  const table = add(add(parent, "div", { class: "scrolls" }), "table");
  const headRow = add(add(table, "thead"), "tr");
  for (const label of head) add(headRow, "th", { scope: "col" }, label);
  const body = add(table, "tbody");
  return rows.map((cells) => {
    const row = add(body, "tr");
    for (const cell of cells) add(row, "td", {}, String(cell));
    return row;
  });
}

/**
 * @param {Element} article
 * @param {Package} build
 */
function drawHeading(article, build) {
  const profile = build.profile ? ` (${build.profile})` : "";
  const title = `${build.name}${profile} ${STATUS[build.status]} ${seconds(build.milliseconds)}`;
  add(article, "h1", { class: ["failed", "killed"].includes(build.status) ? "bad" : "" }, title);
  /** @type {Map<string, number>} */
  const outcomes = new Map();
  for (const { outcome } of build.sources) outcomes.set(outcome, (outcomes.get(outcome) ?? 0) + 1);
  const sources = [...outcomes].map(([outcome, number]) => `${number} ${words(outcome)}`).join(", ");
  const onWorkers = build.steps.filter(({ worker }) => worker).length;
  const sentences = [
    `It began on ${new Date(build.started).toLocaleString()}, with ${count(build.jobs, "job")}.`,
    sources && `Sources: ${sources}.`,
    `${count(build.steps.length, "step")} ran for ${seconds(sum(build.phases))} in all,`,
    `and the cache served ${build.served.length}.`,
    build.fetched > 0 ? `${build.fetched} of those came from the shared cache.` : "",
    onWorkers > 0 ? `Workers ran ${count(onWorkers, "step")}.` : "",
  ];
  add(article, "p", {}, sentences.join(" "));
}

/**
 * Returns each step's bar with its subject.
 * @param {Element} article
 * @param {Package} build
 * @param {(subject: string) => void} choose
 */
function drawTimeline(article, build, choose) {
  add(article, "h2", {}, "Timeline");
  const legend = add(article, "p", { class: "legend" });
  for (const { name } of build.phases.filter(({ steps }) => steps > 0)) {
    const item = add(legend, "span");
    add(item, "span", { class: "swatch", style: colour(name) });
    item.append(name);
  }
  const range = { type: "range", min: 0, max: 6, step: 0.5, value: 0 };
  const zoom = /** @type {HTMLInputElement} */ (add(add(legend, "label", {}, "Zoom"), "input", range));
  const timeline = add(add(article, "div", { class: "scrolls", tabindex: 0 }), "div");
  const hint = "Each lane is one job. Point at a step to read it, or choose it to follow its source. The longest chain is underlined.";
  const detail = add(article, "p", { class: "detail" }, build.steps.length > 0 ? hint : "No step ran.");
  const whole = Math.max(build.milliseconds, 1);
  /** @type {(lane: Element, start: number, end: number, label: string, title: string, style?: string) => Element} */
  const addBar = (lane, start, end, label, title, style = "") => {
    const place = `left: ${(start / whole) * 100}%; width: ${((end - start) / whole) * 100}%;`;
    const bar = add(lane, "div", { style: place + style, title });
    add(bar, "span", {}, label);
    bar.addEventListener("pointerenter", () => detail.replaceChildren(title));
    return bar;
  };

  const axis = add(timeline, "div", { class: "lane axis" });
  const drawAxis = () => {
    timeline.setAttribute("style", `width: ${100 * 2 ** Number(zoom.value)}%`);
    const least = (whole * 70) / Math.max(timeline.clientWidth, 70);
    const power = 10 ** Math.floor(Math.log10(least));
    const gap = Math.max(1, power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10));
    axis.replaceChildren();
    for (let time = 0; time + least / 2 < whole; time += gap) {
      add(axis, "div", { class: "tick", style: `left: ${(time / whole) * 100}%` }, `${time / 1000} s`);
    }
  };
  zoom.addEventListener("input", drawAxis);
  addEventListener("resize", drawAxis);
  drawAxis();

  const stages = add(timeline, "div", { class: "lane stages" });
  for (const { name, intervals } of build.stages) {
    for (const [start, end] of intervals) {
      addBar(stages, start, end, name, `The stage “${name}”, ${seconds(end - start)}`).classList.add("stage");
    }
  }
  /** @type {Element[]} */
  const lanes = [];
  /** @param {Span} step */
  const identity = ({ subject, description, start, end }) => JSON.stringify([subject, description, start, end]);
  const chain = new Set(build.longest_chain.map(identity));
  return build.steps.map((step) => {
    const { subject, description, phase, start, end, status } = step;
    while (lanes.length <= step.lane) lanes.push(add(timeline, "div", { class: "lane" }));
    const note = (step.worker ? " on a worker" : "") + (status === "finished" ? "" : ` (${status})`);
    const title = `${subject}: ${description}, ${seconds(end - start)} from ${seconds(start)}${note}`;
    const bar = addBar(lanes[step.lane], start, end, subject.split(/[/\\]/).at(-1) ?? "", title, colour(phase));
    bar.classList.add("step");
    bar.classList.toggle("chain", chain.has(identity(step)));
    bar.classList.toggle("broken", status === "failed" || status === "killed");
    bar.addEventListener("click", () => choose(subject));
    return { bar, subject };
  });
}

/**
 * @param {Element} article
 * @param {Package} build
 */
function drawTotals(article, build) {
  const columns = add(article, "div", { class: "columns" });
  /** @param {string} title */
  const column = (title) => {
    const section = add(columns, "section", { class: "narrow" });
    add(section, "h2", {}, title);
    return section;
  };
  /** @type {(item: {name: string, milliseconds: number}, whole: number) => string[]} */
  const cells = ({ name, milliseconds }, whole) => [name, seconds(milliseconds), share(milliseconds, whole)];
  addTable(column("Stages"), ["Stage", "Time", "Share"], build.stages.map((stage) => cells(stage, build.milliseconds)));
  for (const [name, totals] of Object.entries({ Phase: build.phases, Architecture: build.architectures })) {
    const rows = totals.map((total) => [...cells(total, sum(build.phases)), total.steps, total.served]);
    if (rows.length > 0) addTable(column(`${name}s`), [name, "Time", "Share", "Ran", "Served"], rows);
  }
}

/**
 * @param {Element} article
 * @param {Package} build
 */
function drawChainAndFallbacks(article, build) {
  const columns = add(article, "div", { class: "columns" });
  const chain = build.longest_chain;
  if (chain.length > 0) {
    const section = add(columns, "section", { class: "narrow" });
    const length = chain.reduce((total, { start, end }) => total + end - start, 0);
    add(section, "h2", {}, "Longest chain");
    add(section, "p", {}, `${chain[0].subject}: ${seconds(length)}, or ${share(length, build.milliseconds)} of the build.`);
    const rows = chain.map(({ description, start, end }) => [description, seconds(start), seconds(end - start)]);
    addTable(section, ["Step", "Start", "Time"], rows);
  }
  const section = add(columns, "section");
  add(section, "h2", {}, "What fell back");
  if (build.fallbacks.length === 0) add(section, "p", {}, "Nothing fell back to a slower way.");
  for (const { reason, subjects } of build.fallbacks) {
    const details = add(section, "details", subjects.length <= 5 ? { open: "" } : {});
    add(details, "summary", {}, `${reason} (${subjects.length})`);
    const list = add(details, "ul");
    for (const subject of subjects) add(list, "li", {}, subject);
  }
}

/**
 * Returns each source's row with its name.
 * @param {Element} article
 * @param {Package} build
 * @param {(subject: string) => void} choose
 */
function drawSources(article, { sources }, choose) {
  if (sources.length === 0) return [];
  const section = add(article, "section", { class: "sources" });
  add(section, "h2", {}, "Sources");
  const search = { type: "search", placeholder: "Filter by name or outcome", "aria-label": "Filter" };
  const filter = /** @type {HTMLInputElement} */ (add(add(section, "p"), "input", search));
  const cells = sources.map(({ name, milliseconds, chain_milliseconds, steps, served, outcome }) => {
    return [name, seconds(milliseconds), seconds(chain_milliseconds), steps, served, words(outcome)];
  });
  const rows = addTable(section, ["Source", "Time", "Chain", "Ran", "Served", "Outcome", "Phases"], cells);
  section.querySelector("th:last-child")?.classList.add("parts");
  filter.addEventListener("input", () => {
    const wanted = filter.value.toLowerCase().split(" ");
    for (const [index, { name, outcome }] of sources.entries()) {
      const text = `${name} ${words(outcome)}`.toLowerCase();
      rows[index].toggleAttribute("hidden", !wanted.every((word) => text.includes(word)));
    }
  });
  return sources.map(({ name, outcome, phases }, index) => {
    const row = rows[index];
    const parts = add(row, "td", { class: "parts" });
    for (const phase of phaseNames.filter((phase) => Object.hasOwn(phases, phase))) {
      const width = (phases[phase] / Math.max(sources[0].milliseconds, 1)) * 100;
      add(parts, "span", { style: `${colour(phase)} width: ${width}%`, title: `${phase}: ${seconds(phases[phase])}` });
    }
    row.classList.toggle("bad", outcome === "failed");
    row.addEventListener("click", () => choose(name));
    return { row, name };
  });
}

document.title = `Timings of ${packages.map(({ name }) => name).join(", ")}`;
for (const build of packages) {
  const article = add(byId("packages"), "article");
  /** @type {?string} */
  let chosen = null;
  /** @param {string} wanted Choosing a source again shows all sources. */
  const choose = (wanted) => {
    chosen = wanted === chosen ? null : wanted;
    for (const { bar, subject } of bars) bar.classList.toggle("faded", chosen !== null && subject !== chosen);
    for (const { row, name } of rows) row.classList.toggle("chosen", name === chosen);
  };
  drawHeading(article, build);
  const bars = drawTimeline(article, build, choose);
  drawTotals(article, build);
  drawChainAndFallbacks(article, build);
  const rows = drawSources(article, build, choose);
}
