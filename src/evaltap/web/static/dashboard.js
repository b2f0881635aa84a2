// Keys, filters that apply at once, and live pages. Every page also works without this.
"use strict";

const isField = (element) => element.matches("input, select, textarea");

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (isField(event.target)) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  // Under a Korean layout the key gives a jamo, so its place on the keyboard decides.
  const isLatin = /^[ -~]+$/.test(event.key) && event.key !== "Process";
  const key = isLatin ? event.key : event.code.replace("Key", "").toLowerCase();
  const target = [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key);
  if (target) {
    event.preventDefault();
    if (isField(target)) target.focus();
    else if (!event.repeat) target.click();
  } else if (key === "j" || key === "k") {
    const rows = [...document.querySelectorAll(".row")];
    rows[Math.max(0, rows.indexOf(document.activeElement) + (key === "j" ? 1 : -1))]?.focus();
  }
});

document.addEventListener("change", (event) => {
  if (event.target.matches(".filters select")) event.target.form.requestSubmit();
});

document.addEventListener("submit", (event) => {
  const name = event.target.querySelector("input[name=by]");
  if (name) localStorage.setItem("labeller", name.value);
});

for (const name of document.querySelectorAll("input[name=by]")) name.value ||= localStorage.getItem("labeller") ?? "";

let shown = document.querySelector("main").innerHTML;

async function refresh() {
  const main = document.querySelector("main");
  if (!("live" in main.dataset)) return;
  const isBusy = () => document.hidden || isField(document.activeElement) || !getSelection().isCollapsed;
  // The server may have been stopped. The page then stays as it is.
  const text = isBusy() ? null : await fetch(location.href).then((reply) => reply.text(), () => null);
  const page = text && new DOMParser().parseFromString(text, "text/html");
  const fresh = page?.querySelector("main");
  // A refusal or a fault is plain text, and must not look like work that goes on.
  if (page && !fresh) return location.reload();
  if (fresh && fresh.innerHTML !== shown && !isBusy()) {
    shown = fresh.innerHTML;
    const active = document.activeElement;
    const focused = main.contains(active) && active.getAttribute("href");
    const open = [...main.querySelectorAll("details")].map((each) => each.open);
    fresh.querySelectorAll("details").forEach((each, index) => (each.open = open[index] ?? each.open));
    // A row that is being read must not be pushed away by newer ones.
    const held = main.querySelector("[data-hold]:has([open], :focus)");
    if (held) fresh.querySelector("[data-hold]")?.replaceWith(held);
    main.replaceWith(fresh);
    if (held?.contains(active)) active.focus({ preventScroll: true });
    document.title = page.title;
    [...fresh.querySelectorAll("a")].find((each) => each.getAttribute("href") === focused)?.focus({ preventScroll: true });
  }
  setTimeout(refresh, 1500);
}

setTimeout(refresh, 700);
