// What the buttons do: the question that comes first, the request, and the notice that says what came of it.
import { Refusal, act, decide } from './api.js';
import { changeSafely, holdAllButtons } from './clicks.js';
import { h } from './dom.js';

/**
 * @typedef {object} Action
 * @property {'stop' | 'stop-container' | 'destroy' | 'forget'} route
 * @property {string} verb  on its buttons
 * @property {string} target  an id, encoded for an address
 * @property {string} subject  names the target, as in "the session shell (3fa2)"
 * @property {string} effect  says in whole sentences what will happen
 */

const DONE = { stop: 'Stopped', 'stop-container': 'Stopped', destroy: 'Ordered the end of', forget: 'Forgot' };

const dialog = /** @type {HTMLDialogElement} */ (h('dialog', { 'aria-labelledby': 'question' }));
const notices = h('div.notices');
document.body.append(dialog, notices);
dialog.addEventListener('close', holdAllButtons);

/** What the dialog asks about. It is a copy, so no later change to the page alters it. @type {Action | null} */
let asked = null;

/** A button that asks before it acts. @param {Action} action */
export const actionButton = (action) =>
  h('button.quiet', {
    value: 'ask', 'data-target': action.target, 'data-action': JSON.stringify(action),
    'aria-label': `${action.verb} ${action.subject}`,
  }, action.verb);

/** @param {Pick<import('./api.js').Row, 'id' | 'tool' | 'name'>} call */
export const stopCallButton = ({ id, tool, name }) => actionButton({
  route: 'stop', verb: 'Stop', target: encodeURIComponent(id), subject: `the call ${id} of ${tool} on ${name}`,
  effect: "Its processes are killed, and the agent's next answer says that an operator stopped it. Other calls go on.",
});

/** A failure stays in view until it is dismissed. @param {'good' | 'bad'} tone @param {string} text */
function tell(tone, text) {
  changeSafely(() => {
    notices.querySelector('.good')?.remove();
    notices.append(h(`div.notice.${tone}`, { role: tone === 'bad' ? 'alert' : 'status' },
      h('p', {}, text), h('button.quiet', { value: 'dismiss' }, 'Dismiss')));
    notices.scrollTop = notices.scrollHeight;
  });
  holdAllButtons();
}

/** @param {string} attempt  such as "deny the call" @param {unknown} error */
function tellFailure(attempt, error) {
  tell('bad', error instanceof Refusal
    ? `Could not ${attempt}: ${error.message}.`
    : `The daemon did not confirm the request to ${attempt}. It may or may not have been carried out.`);
}

/** @param {Action} action @param {boolean} mayControl */
function ask(action, mayControl) {
  const { verb, subject, effect } = action;
  asked = action;
  changeSafely(() => {
    dialog.replaceChildren(
      h('div.question', { tabindex: -1, autofocus: true }, mayControl
        ? [h('h2', { id: 'question' }, `${verb} ${subject}?`), h('p', {}, effect)]
        : [
            h('h2', { id: 'question' }, `This tab may not ${verb.toLowerCase()} ${subject}`),
            h('p', {}, 'For a link that may, run this in a terminal outside the fence:'),
            h('pre', {}, 'forkfence dashboard --control'),
          ]),
      h('div.actions', {},
        h('button', { value: 'cancel' }, mayControl ? 'Cancel' : 'Close'),
        mayControl && h('button.danger', { value: 'confirm' }, verb)));
    dialog.showModal();
  });
}

async function confirm() {
  const action = asked;
  asked = null;
  dialog.close();
  if (!action) return;
  try {
    const remark = await act(action.route, action.target);
    tell('good', `${DONE[action.route]} ${action.subject}${remark ? `: ${remark}` : ''}.`);
  } catch (error) {
    tellFailure(`${action.verb.toLowerCase()} ${action.subject}`, error);
  }
}

/** @param {HTMLButtonElement} button */
async function decideCall(button) {
  const { target = '', tool } = button.dataset;
  const reason = button.parentElement?.querySelector('input')?.value ?? '';
  try {
    await decide(target, button.value === 'approve', reason);
  } catch (error) {
    tellFailure(`${button.value} the call ${target} of ${tool}`, error);
  }
}

/** Does what a button says. @param {HTMLButtonElement} button @param {boolean} mayControl */
export async function press(button, mayControl) {
  holdAllButtons();
  if (button.value === 'ask') ask(JSON.parse(button.dataset.action ?? ''), mayControl);
  else if (button.value === 'cancel') dialog.close();
  else if (button.value === 'confirm') await confirm();
  else if (button.value === 'dismiss') button.closest('.notice')?.remove();
  else if (button.value === 'approve' || button.value === 'deny') await decideCall(button);
}

export const isAsking = () => dialog.open;
