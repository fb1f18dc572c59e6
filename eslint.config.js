import js from '@eslint/js';
import globals from 'globals';

export default [
  { ignores: ['build/'] },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.nodeBuiltin },
    rules: { eqeqeq: 'error', 'no-var': 'error', 'prefer-const': 'error' },
  },
  // Its tests hand functions to the browser.
  { files: ['user/daemon/dashboard/page/*.js', 'tests/*/dashboard*.js'], languageOptions: { globals: globals.browser } },
];
