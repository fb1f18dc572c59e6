/* A part of the daemon that lives in a folder of its own. daemon/main/setup.c lists the features, and
 * nothing else names them, so a feature goes away with its folder and its line there.
 *
 * A feature subscribes to the core's events, handles some control messages, and may have the hooks below.
 * Features never call each other: where one needs another, the other offers a hook. Any member may be NULL.
 */
#pragma once

#include <cjson/cJSON.h>

#include "daemon/conn/options.h"
#include "daemon/core/job.h"
#include "protocol/messages.h"

struct connection;
struct history_request;
struct services;
struct store_task;

/* A control message, and whom it is from. */
struct control_request {
    const struct control_message *message;
    struct connection *connection;
    struct session *session; /* the connection's. This and the next are NULL if it has none. */
    struct client *client;   /* the one that the message is about */
};

/* An error is sent to the other end, and ends its session. */
typedef int request_handler(const struct control_request *request, struct error *error);

struct feature {
    struct subscriber events;
    request_handler *requests[OP_COUNT];

    /* Its life, in this order. The last three also follow a start that has failed, or never came. */

    /* Before there is a daemon, so that a bad option is a usage error. */
    int (*check_options)(const struct daemon_options *options, struct error *error);
    /* For `daemon --check`: finds a fault in a file that would cost the feature, but not the daemon's start.
     */
    int (*check_files)(const struct daemon_options *options, struct error *error);
    /* The daemon still has all of its privilege. */
    int (*start)(struct services *services, const struct daemon_options *options, struct error *error);
    /* The only one of the three that also comes when the sessions are left to a later daemon. */
    void (*stop_listening)(struct services *services);
    /* Before the sessions are freed: finishes any work that uses them. */
    void (*stop_work)(struct services *services);
    void (*release)(struct services *services);

    /* The host's daemon has got SIGHUP, whether or not its ceiling then loads. */
    void (*reload_requested)(struct services *services);
    /* The probe's list of the pods that rules select has changed. */
    void (*selected_pods_changed)(struct daemon *daemon);

    /* Connections and gates. */

    void (*connection_opened)(struct connection *connection, int socket);
    /* It still has its session, if it had one. */
    void (*connection_closing)(struct connection *connection);
    /* Whether the feature fences this process by other means than the daemon's probe. */
    bool (*fences)(const struct daemon *daemon, const struct credentials *process);
    /* An error refuses the session. */
    int (*session_opened)(struct session *session, const struct open_message *open, struct error *error);
    /* Borrows `pidfd`. Returns true if the server must wait, and the feature will send `enrolled` itself. */
    bool (*server_enrolled)(struct session *session, int pidfd);
    /* The session is about to fence this running process. Borrows `pidfd`. */
    void (*server_attaching)(struct session *session, int pidfd);
    /* Whether the session's limits hold only if its server is moved to another cgroup. */
    bool (*must_move_server)(const struct session *session);
    /* The gate has hung up. Returns true if the feature will call session_end_lose_gate() itself. */
    bool (*gate_lost)(struct session *session);

    /* Rule gates. One is lost when its connection closes, and the session then goes on without it. */

    /* Starts the gate of a session that a rule made, which must be open and have none. The gate gets a copy
     * of `fd`, from which it learns of calls. A feature calls this with ASK_FEATURES(). */
    int (*start_rule_gate)(struct session *session, int fd, struct error *error);
    /* That gate is the session_gate() from now on. It reads what is sent now before it serves anyone. */
    void (*rule_gate_joining)(struct session *session);
    /* It has the ceiling. */
    void (*rule_gate_joined)(struct session *session);
    /* The session is still open. Another gate can be started once the present event has been handled. */
    void (*rule_gate_lost)(struct session *session);

    /* Reloading a session's policy. */

    /* An error refuses the reload. */
    int (*check_reload)(struct session *session, const struct propose_message *proposal, struct error *error);
    /* The gate has switched to the proposal, and the core is about to apply the session's new limits. */
    void (*policy_reloaded)(struct session *session, const struct propose_message *proposal);

    /* Admitting a call. */

    /* Returns true if the feature has sent the verdict on a call that its gate can hold. Nothing is charged.
     */
    bool (*holds_call)(struct client *client, const struct admit_message *admit);
    /* The verdict that is about to go allows the call and a fast reply, with this activity counter. */
    void (*quiet_call_allowed)(struct call *call, const struct control_message *admit, int64_t activity);
    /* An operator's `kill`. Returns true if the session's gate holds a call with this id, which is then
     * refused. */
    bool (*stops_unstarted_call)(struct session *session, const char *id);
    /* The gate has ended a call that is not in flight, as it does when a held one is cancelled. */
    void (*unknown_call_ended)(struct session *session, int64_t number);
    /* Why the session takes no call now, or NULL. The caller frees it. */
    char *(*refuses_calls)(struct session *session);
    /* For an `admit` that may create sandboxes. The last two run as part of the task (store_queue.h): one
     * takes the slots or denies the call, and the other gives them back if the call is denied after all. */
    void (*prepare_slots)(struct store_task *task, struct client *client);
    void (*reserve_slots)(struct store_task *task);
    void (*release_slots)(struct store_task *task);

    /* Restarts. The first two write and read the feature's members of a session's restart record. */

    void (*save_session)(const struct session *session, cJSON *record);
    void (*load_session)(struct session *session, const cJSON *record);
    /* Its calls and jobs are known again. */
    void (*session_adopted)(struct session *session);
    int (*gate_resumed)(struct session *session, const struct resume_message *resume, struct error *error);

    /* Watching. */

    /* A session's record for the audit log, whether or not there is a log. */
    void (*record_written)(const struct session *session, const cJSON *record);
    /* Adds the feature's members to a session's description in the answer to `list`. */
    void (*session_listed)(const struct session *session, cJSON *description);
    /* Appends a description of each call that the session's gate holds until there is room for it. */
    void (*list_unstarted_calls)(const struct session *session, cJSON *descriptions);
    /* Appends the feature's metrics, in Prometheus's text format. */
    void (*write_metrics)(const struct daemon *daemon, struct buffer *out);
    /* How long a call took to be admitted, as its gate measured it. */
    void (*latency_reported)(struct daemon *daemon, int64_t microseconds);
    /* Returns true if the feature keeps a history. It then answers the request, but not before it returns. */
    bool (*ask_history)(struct daemon *daemon, struct history_request *request);
    /* Each list hook appends a description of each item that `viewer` may see. */
    void (*list_containers)(const struct connection *viewer, cJSON *descriptions);
    size_t (*count_containers)(const struct daemon *daemon);
    void (*list_held_calls)(const struct connection *viewer, cJSON *descriptions);
    size_t (*count_held_calls)(const struct daemon *daemon);
    /* Whether it may approve the held calls that it sees, and not only deny them. */
    bool (*may_approve)(const struct connection *viewer);
    /* A gate has sent a call that awaits approval, and whose start an earlier daemon may have logged. */
    void (*hold_repeated)(const struct client *client, const struct hold_message *hold);

    /* What an operator does, by a command or on the dashboard. */

    /* Sets `found` if `decider` can see a held call of that id. */
    int (*decide_held_call)(const struct connection *decider, const struct decide_message *decide,
                            bool *found, struct error *error);
    /* Carries out an OP_KILL. Sets `found` if `asker` controls something of that id. */
    int (*stop_target)(const struct connection *asker, const char *id, bool of_container, bool *found,
                       struct error *error);
    /* Carries out the OP_CONDEMN or OP_FORGET of an operator's task, as its `run` (store_queue.h). It leaves
     * the sandboxes concerned in the task's report. */
    void (*change_ledger)(struct store_task *task);
};

/* As OWN_DATA(), which also works on a connection. */
#define FEATURE_DATA(object, feature) OWN_DATA(object, &(feature).events)
