// Opens the folds that a link leads into, and all of them for printing or at the reader's wish.
"use strict";

const folds = [...document.querySelectorAll("details")];

function reveal(id) {
  const target = document.getElementById(id);
  if (!target) return;
  const own = target.querySelector(":scope > details.fold");
  for (const fold of folds) if (fold === own || fold.contains(target)) fold.open = true;
  target.scrollIntoView();
}

addEventListener("hashchange", () => reveal(location.hash.slice(1)));
// A second click on the same link changes no hash.
addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (link) reveal(link.hash.slice(1));
});
reveal(location.hash.slice(1));

let openedForPrinting = [];
addEventListener("beforeprint", () => {
  openedForPrinting.push(...folds.filter((fold) => !fold.open));
  for (const fold of openedForPrinting) fold.open = true;
});
addEventListener("afterprint", () => {
  for (const fold of openedForPrinting) fold.open = false;
  openedForPrinting = [];
});

const button = document.getElementById("unfold");
button.hidden = false;
button.addEventListener("click", () => {
  const opens = button.textContent === "Open all";
  for (const fold of folds) fold.open = opens;
  button.textContent = opens ? "Close all" : "Open all";
});
