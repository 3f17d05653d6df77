// Keeps the operator's page up to date, and raises the alarm when the loop falls silent.
// The page is never reloaded, so what it last showed outlives the loop.
"use strict";

const RETRY = 1000; // milliseconds between attempts to reach the loop
const root = document.documentElement;
let heard = Date.now();
let title = document.title;
let watchdog;

// Only the parts that changed are replaced, so a selection or an open list elsewhere stays.
function show(html) {
  const fresh = new DOMParser().parseFromString(html, "text/html");
  for (const part of fresh.querySelectorAll("[data-part]")) {
    const shown = document.getElementById(part.id);
    if (!shown.isEqualNode(part)) shown.replaceWith(part);
  }
  root.dataset.state = fresh.documentElement.dataset.state;
  title = fresh.title;
}

// `connection` is "open", "dead" (the process is gone) or "frozen" (it does not answer).
function setConnection(connection) {
  const lost = connection !== "open" && root.dataset.state !== "ended";
  root.dataset.connection = lost ? connection : "open";
  for (const time of document.querySelectorAll(".heard")) {
    time.textContent = new Date(heard).toTimeString().slice(0, 8);
  }
  document.title = lost ? `ALARM: ${document.querySelector(`#${connection} .lead`).textContent}` : title;
}

function expectNews() {
  clearTimeout(watchdog);
  watchdog = setTimeout(() => setConnection("frozen"), 1000 * root.dataset.stale);
}

// Browsers differ in when they give up on a stream, so this reconnects by itself. It does so
// after the end too, and then follows the next run on the same port.
function listen() {
  const stream = new EventSource("/events");
  stream.onmessage = (event) => {
    const html = JSON.parse(event.data);
    if (html) show(html);
    heard = Date.now();
    setConnection("open");
    expectNews();
  };
  stream.onerror = () => {
    stream.close();
    clearTimeout(watchdog);
    setConnection("dead");
    setTimeout(listen, RETRY);
  };
}

expectNews();
listen();
