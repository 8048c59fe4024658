// The keyboard, the selection and the forms. Pages work without this script.
const boxes = () => [...document.querySelectorAll("input[type=checkbox][name=id]")];
const selected = () => boxes().filter((box) => box.checked);
const focusedBox = () => document.activeElement.closest("tr")?.querySelector("input[name=id]");

function countSelected() {
  const counter = document.getElementById("selected");
  const count = selected().length;
  if (counter) counter.textContent = count ? `${count} selected` : "";
}

function clearSelection() {
  for (const box of document.querySelectorAll(".selection input[type=checkbox]")) box.checked = false;
  countSelected();
}

document.addEventListener("change", ({ target }) => {
  if (target.id === "all") for (const box of boxes()) box.checked = target.checked && !box.closest("[data-gone]");
  if (target.matches("[data-applies-at-once] select")) target.form.requestSubmit();
  countSelected();
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("select, textarea, input:not([type=checkbox])")) return;
  const box = focusedBox();
  const step = { j: 1, k: -1 }[event.key];
  if (step) boxes()[Math.max(boxes().indexOf(box) + step, 0)]?.focus();
  if (step || event.repeat) return;
  const button = document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  if (box && event.key === "x") {
    box.click();
  } else if (box && (event.key === "o" || (event.key === "Enter" && event.target === box))) {
    event.preventDefault();
    box.closest("tr").querySelector("a").click();
  } else if (event.key === "Enter" && event.target.id === "all") {
    event.preventDefault();
  } else if (event.key === "Escape") {
    clearSelection();
    document.activeElement.blur();
  } else if (event.key === " " && event.target.matches("a[role=button]")) {
    event.preventDefault();
    event.target.click();
  } else if (button) {
    if (box && button.form === box.form && !selected().length) box.checked = true;
    button.click();
  }
});

// A second click or key press, before the next page comes, sends nothing.
const RESEND_MS = 15000;
let sentAt = -Infinity;
document.addEventListener("submit", (event) => {
  if (event.target.getAttribute("method") !== "post") return;
  if (performance.now() - sentAt < RESEND_MS) event.preventDefault();
  else sentAt = performance.now();
});

// Back may show a page just as it was left.
addEventListener("pageshow", ({ persisted }) => {
  sentAt = -Infinity;
  if (persisted) clearSelection();
});

if (matchMedia("(max-width: 46rem)").matches) document.querySelector(".filters")?.removeAttribute("open");

// A link from another site brings no cookie with it. A request from this page does, and finds any session.
if (document.getElementById("sign-in")) {
  fetch(location.href).then((response) => response.redirected && location.replace(response.url));
}
