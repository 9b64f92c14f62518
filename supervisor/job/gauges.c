/* What a sample says besides its figures: the limits in force, and how near each rule is. */
#include "job/supervisor.h"

void gauges_describe(struct supervisor *supervisor, const struct sample *sample, struct buffer *out)
{
    cleanup_json json_t *detail = json_pack("{so}", "limits", limits_to_json(supervisor->limits));

    json_append(out, detail);
}
