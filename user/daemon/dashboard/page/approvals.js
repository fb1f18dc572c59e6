// The calls that wait for a person.
import { h } from './dom.js';
import { count, duration, several } from './format.js';
import { rest } from './parts.js';

/** Arguments of this many characters may not fit in their box on a narrow screen. */
const LONG_ARGUMENTS = 300;

/** @param {import('./api.js').Approval} approval @param {boolean} mayApprove */
function approvalView(approval, mayApprove) {
  const { id, tool, name, grant, uid, rule } = approval;
  const left = duration(Math.ceil(approval.remaining_ms / 1000) * 1000);
  const { length } = approval.arguments;
  const about = { 'data-target': id, 'data-tool': tool };
  return h('article.approval', { 'data-key': id },
    h('div', {},
      h('div.ends', {}, h('h3.line', { title: tool }, tool), h('span.muted', {}, `${left} left`)),
      h('p.muted.origin', {}, `${name} · ${grant} (uid ${uid}) · call ${id} · held by ${rule}`),
      h('pre', { tabindex: 0, 'aria-label': 'Arguments' }, approval.arguments),
      length > LONG_ARGUMENTS && h('p.small', {}, `These are ${count(length)} characters. Scroll to their end before you approve.`),
      approval.truncated && h('p.alarm', {}, 'The arguments are longer than this. The server would get all of them.')),
    h('div.actions', {},
      h('input', { type: 'text', maxlength: 256, placeholder: 'Reason (optional)', 'aria-label': 'Reason' }),
      h('button', { value: 'deny', ...about }, 'Deny'),
      mayApprove
        ? h('button.primary', { value: 'approve', ...about }, 'Approve')
        : h('span.muted', {}, 'Only an approver may approve.')));
}

/** @param {import('./api.js').Overview} overview */
export const approvalsView = ({ approvals, totals, may_approve }) =>
  approvals.length > 0 && h('section.card.approvals', { 'aria-label': 'Approvals', 'data-key': 'approvals' },
    h('header', {}, h('h2', {}, `${several(totals.approvals, 'call awaits', 'calls await')} approval`)),
    approvals.map((each) => approvalView(each, may_approve)),
    rest(approvals.length, totals.approvals, 'oldest'));
