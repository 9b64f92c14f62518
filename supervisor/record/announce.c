/*
 * In journald's native protocol. sd_journal_send would wait for as long as journald is stuck, and
 * the job's limits would wait with it.
 */
#include "record/announce.h"

#include <endian.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <syslog.h>

#include "util/clock.h"
#include "util/text.h"

#define JOURNAL_SOCKET "/run/systemd/journal/socket"
#define FIELD_MAX_BYTES 4096
/* Past its rate limit journald drops all that a service sends, which would include the verdict. */
#define BURST_ACTIONS 100

#define START_ID "6f1c0b6f3a5d4e0c9b7a1e52c4d8a701"
#define ACTION_ID "6f1c0b6f3a5d4e0c9b7a1e52c4d8a702"
#define VERDICT_ID "6f1c0b6f3a5d4e0c9b7a1e52c4d8a703"

bool announce_is_heard(void)
{
    return access(JOURNAL_SOCKET, F_OK) == 0;
}

/* With its length, so that no text can start another field. An empty one is left out. */
PRINTF_LIKE(3) static void add(struct buffer *entry, const char *name, const char *format, ...)
{
    cleanup_buffer struct buffer text = {0};
    va_list arguments;

    va_start(arguments, format);
    text_escape_vprintf(&text, format, arguments);
    va_end(arguments);
    text_shorten(&text, FIELD_MAX_BYTES);
    if (text.length == 0)
        return;
    buffer_printf(entry, "%s\n", name);
    buffer_add(entry, &(uint64_t){htole64(text.length)}, sizeof(uint64_t));
    buffer_printf(entry, "%s\n", text.data);
}

static void begin(struct buffer *entry, const char *event, const char *message_id, int priority,
                  const char *job)
{
    add(entry, "SYSLOG_IDENTIFIER", "halter");
    add(entry, "MESSAGE_ID", "%s", message_id);
    add(entry, "PRIORITY", "%d", priority);
    add(entry, "HALTER_EVENT", "%s", event);
    add(entry, "HALTER_JOB", "%s", job);
}

static void add_key(struct buffer *entry, const char *name, const json_t *summary, const char *key)
{
    const json_t *value = json_object_get(summary, key);

    if (json_is_integer(value))
        add(entry, name, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else
        add(entry, name, "%s", json_get_text(summary, key));
}

static int send_entry(const struct buffer *entry, int flags)
{
    static const struct sockaddr_un address = {AF_UNIX, JOURNAL_SOCKET};
    cleanup_close int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (entry->failed)
        return -ENOMEM;
    if (fd < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){1}, sizeof(struct timeval)) < 0 ||
        sendto(fd, entry->data, entry->length, flags | MSG_NOSIGNAL,
               (const struct sockaddr *)&address, sizeof(address)) < 0)
        return errno == ECONNREFUSED ? 0 : negative_errno();
    return 0;
}

int announce_start(struct announcer *announcer, const json_t *summary)
{
    cleanup_buffer struct buffer entry = {0};
    cleanup_buffer struct buffer command = {0};
    const char *id = json_get_text(summary, "id");

    announcer->started = true;
    if (!announce_is_heard())
        return 0;
    summary_command(summary, &command);
    begin(&entry, "start", START_ID, LOG_INFO, id);
    add(&entry, "MESSAGE", "Job %s started: %s", id, buffer_text(&command));
    add(&entry, "HALTER_COMMAND", "%s", buffer_text(&command));
    add_key(&entry, "HALTER_NAME", summary, "name");
    add_key(&entry, "HALTER_PARENT", summary, "parent");
    add_key(&entry, "HALTER_ADOPTED", summary, "adopted");
    add_key(&entry, "HALTER_PID", summary, "pid");
    add_key(&entry, "HALTER_RECORD", summary, "record");
    return send_entry(&entry, MSG_DONTWAIT);
}

int announce_action(struct announcer *announcer, const char *id, const struct event *action)
{
    cleanup_buffer struct buffer entry = {0};

    if (!announcer->started)
        return 0;
    if (++announcer->actions > BURST_ACTIONS && action->time_usec < announcer->next_usec) {
        announcer->skipped++;
        return 0;
    }
    begin(&entry, "action", ACTION_ID, LOG_WARNING, id);
    add(&entry, "MESSAGE", "Job %s: %s", id, action->action.reason);
    add(&entry, "HALTER_ACTION", "%s", action->action.action);
    add(&entry, "HALTER_RULE", "%s", action->action.rule ? action->action.rule : "");
    add(&entry, "HALTER_REASON", "%s", action->action.reason);
    if (action->actor.pid)
        add(&entry, "HALTER_PID", "%d", action->actor.pid);
    if (announcer->skipped > 0)
        add(&entry, "HALTER_SKIPPED", "%ju", (uintmax_t)announcer->skipped);
    announcer->skipped = 0;
    announcer->next_usec = action->time_usec + USEC_PER_SEC;
    return send_entry(&entry, MSG_DONTWAIT);
}

int announce_verdict(const json_t *summary)
{
    cleanup_buffer struct buffer entry = {0};
    const char *id = json_get_text(summary, "id");
    const char *verdict = summary_status(summary);

    if (!announce_is_heard())
        return 0;
    begin(&entry, "verdict", VERDICT_ID, text_equal(verdict, "ok") ? LOG_INFO : LOG_NOTICE, id);
    add(&entry, "MESSAGE", "Job %s finished: %s. %s", id, verdict,
        json_get_text(summary, "reason"));
    add_key(&entry, "HALTER_NAME", summary, "name");
    add_key(&entry, "HALTER_VERDICT", summary, "verdict");
    add_key(&entry, "HALTER_REASON", summary, "reason");
    add_key(&entry, "HALTER_EXIT_STATUS", summary, "exit_status");
    add_key(&entry, "HALTER_ACTIONS", summary, "actions");
    add_key(&entry, "HALTER_DIGEST", summary, "digest");
    add_key(&entry, "HALTER_RECORD", summary, "record");
    return send_entry(&entry, 0);
}
