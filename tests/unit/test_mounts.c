#include "unit.h"

#include "cgroup/mounts.h"

#define cleanup_hierarchies CLEANUP(hierarchies_free)

static const char v1_mounts[] =
    "30 20 0:25 / /sys/fs/cgroup rw - tmpfs tmpfs rw\n"
    "31 30 0:26 / /sys/fs/cgroup/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n"
    "32 30 0:27 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
    "33 30 0:28 /docker/x /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
    "34 30 0:29 / /sys/fs/cgroup/freezer rw - cgroup cgroup rw,freezer\n";
static const char membership[] = "5:freezer:/\n4:memory:/docker/x/inner\n3:cpuset:/\n"
                                 "2:cpu,cpuacct:/a:b\n1:name=systemd:/\n0::/user.slice\n";

static void v1_controllers_are_found_where_they_are_mounted(void **state)
{
    cleanup_hierarchies struct hierarchies all = {0};

    assert_int_equal(hierarchies_parse(v1_mounts, membership, &all), 0);
    assert_int_equal(all.count, 3);
    assert_string_equal(all.items[0].own, "/sys/fs/cgroup/freezer");
    assert_string_equal(all.items[1].own, "/sys/fs/cgroup/memory/inner");
    assert_string_equal(all.items[2].own, "/sys/fs/cgroup/cpu,cpuacct/a:b");
    assert_int_equal(all.items[2].roles, 1U << ROLE_CPU | 1U << ROLE_CPUACCT);
    assert_int_equal(all.items[2].id, 2);
}

static void on_a_hybrid_the_unified_tree_leads_and_replaces_the_freezer(void **state)
{
    cleanup_hierarchies struct hierarchies all = {0};
    cleanup_buffer struct buffer mounts = {0};

    buffer_printf(&mounts, "%s35 30 0:30 / /my\\040cgroups rw - cgroup2 none rw\n", v1_mounts);
    assert_int_equal(hierarchies_parse(mounts.data, membership, &all), 0);
    assert_int_equal(all.count, 3);
    assert_string_equal(all.items[0].own, "/my cgroups/user.slice");
    assert_int_equal(all.items[1].roles, 1U << ROLE_MEMORY);
}

static void a_mount_that_does_not_show_our_cgroup_is_not_used(void **state)
{
    static const char mounts[] = "1 0 0:1 /other /sys/fs/cgroup rw - cgroup2 none rw\n"
                                 "2 0 0:1 - cgroup2\n";
    cleanup_hierarchies struct hierarchies all = {0};

    assert_int_equal(hierarchies_parse(mounts, "0::/otherwise\n", &all), 0);
    assert_int_equal(all.count, 0);
    assert_int_equal(hierarchies_parse(mounts, "0::/other/../outside\n", &all), 0);
    assert_int_equal(all.count, 0);
}

RUN_TESTS(TEST(v1_controllers_are_found_where_they_are_mounted),
          TEST(on_a_hybrid_the_unified_tree_leads_and_replaces_the_freezer),
          TEST(a_mount_that_does_not_show_our_cgroup_is_not_used))
