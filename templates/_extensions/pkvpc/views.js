// Makes tabs of a figure's linear and log scales, and folds away what precedes the findings.
// Without it, the page shows everything in order.
const SCALE = /-(log|linear)(?=-|$)/;
const reveals = new Map(); // for each element that can be hidden, the function that shows it

function makeTabs(views, labels) {
  const show = (chosen) => views.forEach((view, n) => {
    view.classList.toggle("pk-behind", n !== chosen);
    Object.assign(tabs[n], { ariaSelected: n === chosen, tabIndex: n === chosen ? 0 : -1 });
  });
  const tabs = labels.map((label, n) => element("button", { type: "button", role: "tab", onclick: () => show(n) }, label));
  const turn = (event) => {
    if (!/^Arrow(Left|Right)/.test(event.key)) return;
    const other = tabs.find((tab) => tab !== event.target);
    other.click();
    other.focus();
  };
  const holder = element("div", { className: "pk-tabs" }, element("div", { role: "tablist", ariaLabel: "Scale", onkeydown: turn }, ...tabs));
  views[0].before(holder);
  holder.append(...views);
  views.forEach((view, n) => {
    Object.assign(view, { role: "tabpanel", ariaLabel: labels[n] });
    reveals.set(view, () => show(n));
  });
  show(0);
}

// Two figures in a row are one on two scales if their names differ only by "log" or "linear".
for (const first of document.querySelectorAll(".pk-figure:has(+ .pk-figure)")) {
  const views = [first, first.nextElementSibling];
  const names = views.map((view) => view?.querySelector("[id^='fig-']")?.id ?? "");
  const scales = names.map((name) => name.match(SCALE)?.[1]);
  if (!reveals.has(first) && scales[0] !== scales[1] && names[0].replace(SCALE, "") === names[1].replace(SCALE, "")) {
    const isLog = scales[0] === "log" || scales[1] === "linear";
    makeTabs(views, isLog ? ["Log", "Linear"] : ["Linear", "Log"]);
  }
}

// A chapter with a warning stays open.
for (const chapter of document.querySelectorAll("main > section:has(~ section.findings):not(.findings, .findings ~ *, :has(.pk-warning))")) {
  const [heading, ...content] = chapter.children;
  const fold = element("details", { className: "pk-fold" }, element("summary", {}, heading), ...content);
  chapter.append(fold);
  reveals.set(chapter, () => (fold.open = true));
}

function reveal(hash) {
  const target = document.getElementById(decodeURIComponent(hash.slice(1)));
  reveals.forEach((show, holder) => holder.contains(target) && show());
  return target;
}

document.addEventListener("click", (event) => reveal(event.target.closest("a[href^='#']")?.hash ?? ""));
addEventListener("hashchange", () => reveal(location.hash)?.scrollIntoView());
addEventListener("beforeprint", () => document.querySelectorAll(".pk-fold").forEach((fold) => (fold.open = true)));
reveal(location.hash)?.scrollIntoView();
