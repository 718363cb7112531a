<?php
define('WP_INSTALLING', true);
$_SERVER['HTTP_HOST'] = '127.0.0.1:8080';

// Replaces WordPress's own, which sends mail.
function wp_new_blog_notification() {}

require '/run/stack/www/wp-load.php';
require ABSPATH . 'wp-admin/includes/upgrade.php';

wp_install('Game day', 'admin', 'admin@example.invalid', false);
update_option('posts_per_page', 3);
update_option('posts_per_rss', 3);
$wp_rewrite->set_permalink_structure('/archives/%post_id%');
delete_option('rewrite_rules');

$wpdb->query('CREATE TABLE wp_views (post BIGINT PRIMARY KEY, views BIGINT NOT NULL)');
foreach (range(1, 50) as $n) {
    wp_insert_post([
        'import_id' => 1000 + $n,
        'post_title' => "Story $n",
        'post_content' => str_repeat("<p>This is one more paragraph of story $n.</p>\n", 40),
        'post_status' => 'publish',
    ]);
}
