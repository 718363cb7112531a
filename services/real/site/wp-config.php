<?php
define('DB_HOST', '127.0.0.1');
define('DB_NAME', 'wordpress');
define('DB_USER', 'wordpress');
define('DB_PASSWORD', 'first');
define('WP_HOME', 'http://127.0.0.1:8080');
define('WP_SITEURL', WP_HOME);
define('WP_DEFAULT_THEME', 'twentytwentyone');
define('DISABLE_WP_CRON', true);
define('WP_HTTP_BLOCK_EXTERNAL', true);
$table_prefix = 'wp_';

require_once ABSPATH . 'wp-settings.php';
