// Keeps a click from landing on something that the person did not aim at. It guards every button of the page.

/** A button takes no click for this long after it has appeared, moved or been uncovered. */
const SETTLING_MS = 600;

/** @type {WeakMap<Element, number>} */
const settledAt = new WeakMap();
let timer = 0;

const buttons = () => [...document.querySelectorAll('button')];

/** Where a button is on the screen, and what it does. @param {HTMLButtonElement} button */
function placeOf(button) {
  const { x, y } = button.getBoundingClientRect();
  return `${Math.round(x)} ${Math.round(y)} ${button.value} ${button.dataset.target}`;
}

function enableSettled() {
  const now = performance.now();
  const waits = buttons().map((button) => {
    const wait = (settledAt.get(button) ?? 0) - now;
    button.disabled = wait > 0;
    return wait;
  }).filter((wait) => wait > 0);
  clearTimeout(timer);
  if (waits.length > 0) timer = setTimeout(enableSettled, Math.min(...waits));
}

/** @param {HTMLButtonElement[]} some */
function hold(some) {
  for (const button of some) settledAt.set(button, performance.now() + SETTLING_MS);
  enableSettled();
}

/** Call it when something that covered a part of the page has gone. */
export const holdAllButtons = () => hold(buttons());

/** Makes a change to the page, and holds the buttons that it has added or moved. @param {() => void} change */
export function changeSafely(change) {
  const before = new Map(buttons().map((button) => [button, placeOf(button)]));
  change();
  hold(buttons().filter((button) => before.get(button) !== placeOf(button)));
}

// The first click of a double click may have changed what is under the pointer, so the second does nothing.
document.addEventListener('click', (event) => {
  if (event.detail < 2) return;
  event.preventDefault();
  event.stopImmediatePropagation();
}, { capture: true });
