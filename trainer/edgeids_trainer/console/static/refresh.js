// Keeps the parts marked data-live fresh by changing them in place, so that focus, ticks and typed text stay.
// While someone works in a list (data-rows), its rows keep their places and new ones go to its end.
const REFRESH_MS = 3000;
let outOfOrder = null;
let pointerIsMouse = true;
addEventListener("pointermove", ({ pointerType }) => (pointerIsMouse = pointerType !== "touch"));
addEventListener("pointerdown", ({ pointerType }) => (pointerIsMouse = pointerType !== "touch"));

const isHeld = (list) => list.matches(":focus-within") || list.querySelector(":checked") || (pointerIsMouse && list.matches(":hover"));
const rowsOf = (list) => new Map([...list.children].map((row) => [row.dataset.row, row]));

function update(old, fresh, sort) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || old.nodeType !== Node.ELEMENT_NODE) return old.replaceWith(fresh.cloneNode(true));
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  if (old.hasAttribute("data-rows")) return (!sort && isHeld(old) && old.querySelector("[data-row]") ? updateHeldRows : updateRows)(old, fresh);
  const children = [...old.childNodes];
  fresh.childNodes.forEach((child, place) => (children[place] ? update(children[place], child, sort) : old.append(child.cloneNode(true))));
  for (const child of children.slice(fresh.childNodes.length)) child.remove();
}

function updateRows(list, fresh) {
  const rows = rowsOf(list);
  const focused = document.activeElement;
  const wanted = [...rowsOf(fresh)].map(([key, row]) => {
    if (!rows.has(key)) return row.cloneNode(true);
    update(rows.get(key), row);
    return rows.get(key);
  });
  if (wanted.length === list.children.length && wanted.every((row, place) => row === list.children[place])) return;
  list.replaceChildren(...wanted);
  if (list.contains(focused)) focused.focus({ preventScroll: true });
}

function updateHeldRows(list, fresh) {
  const rows = rowsOf(list);
  const freshRows = rowsOf(fresh);
  freshRows.delete(undefined); // The row that says that the list is empty.
  let isStale = false;
  for (const [key, row] of rows) {
    if (freshRows.has(key)) isStale = !updateWithinHeight(row, freshRows.get(key)) || isStale;
    else row.toggleAttribute("data-gone", true);
  }
  for (const [key, row] of freshRows) {
    if (rows.has(key)) continue;
    list.append(row.cloneNode(true));
    list.lastElementChild.toggleAttribute("data-added", true);
  }
  const isInOrder = [...rowsOf(list).keys()].join() === [...freshRows.keys()].join();
  if (isStale || !isInOrder) outOfOrder = list;
}

// A row that grew or shrank would move those below it, so it waits. Gives whether the row is up to date.
function updateWithinHeight(row, fresh) {
  fresh.toggleAttribute("data-added", row.hasAttribute("data-added"));
  if (row.isEqualNode(fresh)) return true;
  const before = row.cloneNode(true);
  const height = row.offsetHeight;
  update(row, fresh);
  if (row.offsetHeight === height) return true;
  update(row, before);
  return false;
}

function showHeld() {
  const notice = document.getElementById("held");
  const added = outOfOrder?.querySelectorAll("[data-added]").length;
  const noun = `${outOfOrder?.dataset.rows || "row"}${added === 1 ? " is" : "s are"}`;
  notice.hidden = !outOfOrder;
  notice.firstElementChild.textContent = `Rows stay in place while you work among them.${added ? ` ${added} new ${noun} at the end.` : ""}`;
}

async function refresh(sort = false) {
  const response = await fetch(location.href, { headers: { "X-Refresh": "1" } }).catch(() => null);
  if (response?.redirected || response?.status === 404) return location.reload();
  document.getElementById("offline").hidden = Boolean(response?.ok);
  if (!response?.ok) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  outOfOrder = null;
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (fresh) update(part, fresh, sort);
  }
  showHeld();
  countSelected();
}

async function keepFresh() {
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(keepFresh, REFRESH_MS);
  }
}

if (document.querySelector("main [data-live]")) {
  document.querySelector("#held button").addEventListener("click", () => refresh(true));
  setTimeout(keepFresh, REFRESH_MS);
}
