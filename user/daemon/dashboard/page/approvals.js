// The calls that wait for a person.
import { h } from './dom.js';
import { duration, several } from './format.js';
import { rest } from './parts.js';

/** A call that has just moved under the pointer must not take the click that was meant for another. */
const SETTLING = 600;

/** @type {Map<string, {place: number, since: number}>} */
let places = new Map();

/** @param {import('./api.js').Approval} approval @param {boolean} mayApprove @param {boolean} settled */
function approvalView(approval, mayApprove, settled) {
  const { id, tool, name, grant, uid, rule } = approval;
  const left = duration(Math.ceil(approval.remaining_ms / 1000) * 1000);
  return h('article.approval', { 'data-key': id, 'data-approval': id },
    h('div', {},
      h('h3', {}, tool),
      h('p.muted', {}, `${name} · ${grant} (uid ${uid}) · held by ${rule} · ${left} left`),
      h('pre', {}, approval.arguments),
      approval.truncated && h('p.alarm', {}, 'The arguments are longer than this. The server would get all of them.')),
    h('div.actions', {},
      h('input', { type: 'text', maxlength: 256, placeholder: 'Reason (optional)', 'aria-label': 'Reason' }),
      h('button', { value: 'deny', disabled: !settled }, 'Deny'),
      mayApprove
        ? h('button.primary', { value: 'approve', disabled: !settled }, 'Approve')
        : h('span.muted', {}, 'Only an approver may approve.')));
}

/** @param {import('./api.js').Overview} overview */
export function approvalsView({ approvals, totals, may_approve }) {
  const now = performance.now();
  places = new Map(approvals.map(({ id }, place) => {
    const earlier = places.get(id);
    return [id, earlier?.place === place ? earlier : { place, since: now }];
  }));
  return approvals.length > 0 && h('section.card.approvals', { 'aria-label': 'Approvals', 'data-key': 'approvals' },
    h('header', {}, h('h2', {}, `${several(totals.approvals, 'call awaits', 'calls await')} approval`)),
    approvals.map((each) => approvalView(each, may_approve, now - (places.get(each.id)?.since ?? now) >= SETTLING)),
    rest(approvals.length, totals.approvals, 'oldest'));
}
