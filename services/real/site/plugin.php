<?php
// The site's own code: a view counter, a slow report, and two pages with bugs.

add_action('template_redirect', function () {
    global $wpdb;
    if (is_single()) {
        $count = 'INSERT INTO wp_views VALUES (%d, 1) ON DUPLICATE KEY UPDATE views = views + 1';
        $wpdb->query($wpdb->prepare($count, get_queried_object_id()));
    }
});

add_action('init', function () {
    global $wpdb;
    switch ($_SERVER['REQUEST_URI']) {
        case '/report':
            exit($wpdb->get_var('SELECT SLEEP(4)'));
        case '/export':
            throw new RuntimeException('the export has a bug');
        case '/import':
            // The second lock waits for the first, for good.
            $files = [fopen('/run/stack/php/import', 'c'), fopen('/run/stack/php/import', 'c')];
            foreach ($files as $file) {
                flock($file, LOCK_EX);
            }
    }
});
