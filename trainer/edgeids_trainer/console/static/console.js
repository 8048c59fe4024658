// Keeps the parts marked data-live fresh, and works the buttons from the keyboard. Pages work without it.
const boxes = () => [...document.querySelectorAll("input[type=checkbox][name=id]")];
const selected = () => boxes().filter((box) => box.checked);
const focused = () => boxes().find((box) => box === document.activeElement);

async function refresh() {
  // Rows must not move under someone who is choosing among them.
  if (document.hidden || selected().length || focused()) return;
  const response = await fetch(location.href).catch(() => null);
  document.getElementById("offline").hidden = Boolean(response);
  if (response?.redirected) location.reload();
  if (!response?.ok) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (selected().length || focused()) return;
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (fresh && fresh.innerHTML !== part.innerHTML) part.replaceWith(fresh);
  }
}
if (document.querySelector("[data-live]")) setInterval(refresh, 3000);

document.addEventListener("change", ({ target }) => {
  if (target.id === "all") for (const box of boxes()) box.checked = target.checked;
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  if (event.target.matches("select, input:not([type=checkbox])")) return;
  const box = focused();
  const step = { j: 1, k: -1 }[event.key];
  const button = [...document.querySelectorAll("[data-key]")].find((one) => one.dataset.key === event.key);
  if (step) boxes()[Math.max(boxes().indexOf(box) + step, 0)]?.focus();
  else if (event.key === "x" && box) box.checked = !box.checked;
  else if (event.key === "o" && box) box.closest("tr").querySelector("a").click();
  else if (event.key === "Escape") box?.blur();
  else if (button) {
    if (box && !selected().length) box.checked = true;
    button.click();
  }
});
